"""The warm copy of the workspace, in which previews run where there is no overlay."""
