"""Fits of thousands of columns, which form no p x p matrix unless the graph fills one."""
