"""LLVM IR for a planned stage, as explicit vector code at the target's width."""
