"""Identifies a taught part from as few views as possible, with frozen pretrained features."""
