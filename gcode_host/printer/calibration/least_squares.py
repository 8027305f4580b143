from gcode_host.tuning.least_squares import TWO_SIGMA, student_limit

__all__ = ["TWO_SIGMA", "student_limit"]
