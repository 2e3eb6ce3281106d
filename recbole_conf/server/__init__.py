"""A finished run over HTTP. It needs the extra `serve`."""
