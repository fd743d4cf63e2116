"""ASM-3D: search for a target by moving a camera around an object."""
