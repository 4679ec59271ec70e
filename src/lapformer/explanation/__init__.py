"""What a network responds to: Grad-CAM, spectra, and the pyramid's bands."""
