"""The run folder, and the migrations from its earlier formats."""
