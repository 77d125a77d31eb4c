"""Reads the instructions, skills, commands and subagents written for this program and other agents."""
