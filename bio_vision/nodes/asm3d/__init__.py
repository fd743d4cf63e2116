"""The nodes of the ASM-3D graph."""
