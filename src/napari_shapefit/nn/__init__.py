"""The U-Net, its kernels and its trained weights."""
