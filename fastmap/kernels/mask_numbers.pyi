# Only other kernels call this one; see mask_runs.pxd.
