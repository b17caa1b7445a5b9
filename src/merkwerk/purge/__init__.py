"""Erasing a text from everywhere that Merkwerk keeps it."""

from merkwerk.purge.operations import erase, find
from merkwerk.purge.report import OUT_OF_REACH, Finding, Report

__all__ = ["OUT_OF_REACH", "Finding", "Report", "erase", "find"]
