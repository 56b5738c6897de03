"""The subclasses of Tensor, which differ in where their node is kept and in what a write does.

A node never changes, so a write makes a new node and moves the handle to it. A subclass may
override five members, and the rest of the library uses no others:

node            the current contents; reading it may record the operations that update them
_move_to(node)  make `node` the contents, of this Tensor and of all that share its memory
_detached()     a second handle on the current contents, which later writes do not move
_owner()        the same object for all the Tensors that share memory
_layout()       an array with the strides that NumPy would have given this Tensor

`Handle` is the base of them all. Here are `Variable`, which users make, and `View`. `numpy_api`
has `Filling`, for arrays written piece by piece, and `Labelled`, for pandas.
"""
