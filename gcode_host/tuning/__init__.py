"""Tuning's analysis and its report. Nothing here touches a printer."""
