"""The pipeline that every call takes, and one file for each tool."""
