"""Internal helpers: checks of arguments, plugins, files, threads, memory and Dask."""
