"""Settings: frozen dataclasses, and how presets, files and flags fill them."""
