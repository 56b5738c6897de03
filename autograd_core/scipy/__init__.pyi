# The submodules. Editors read this file, and so does `__init__.py`, to load each on first use.

from . import special as special
from . import stats as stats
