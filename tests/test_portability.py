"""People slice on Windows. The commands that need no board must do without what only POSIX has."""

import subprocess
import sys

from tests.support import ROOT

WITHOUT_POSIX = """
import os, select, signal, socket, sys, time

for module in "fcntl grp pty pwd readline resource syslog termios tty".split():
    sys.modules[module] = None
for module, names in {
    os: "chown fchown fdatasync fork getgid getloadavg getpgrp getuid openpty sched_getaffinity tcgetpgrp",
    select: "epoll poll",
    signal: "SIGALRM SIGCHLD SIGCONT SIGHUP SIGPIPE SIGTSTP SIGUSR1 SIGUSR2 SIGWINCH alarm setitimer",
    socket: "AF_UNIX",
    time: "CLOCK_BOOTTIME CLOCK_MONOTONIC clock_gettime",
}.items():
    for name in names.split():
        vars(module).pop(name, None)

from gcode_host.cli import main

for line in sys.argv[1:]:
    sys.argv[1:] = line.split()
    try:
        main()
    except SystemExit as end:
        assert not end.code, line
"""
M503 = "M92 X80 Y80 Z80 E96\nM665 L269 R134.4 H295.6 S100 B116\n"
JOB = "G28\nM109 S200\nG1 Z0.3 F6000\nG1 X20 E1\nM104 S0\n"


def test_the_commands_that_need_no_board(tmp_path):
    (tmp_path / "job.gcode").write_text(JOB)
    (tmp_path / "m503.txt").write_text(M503)
    job = "job.gcode --machine anycubic-kossel-plus"
    lines = [
        f"check {job}",
        f"preview {job} -o job.html",
        f"compile {job} -o job.serial",
        "import m503.txt -o printer.cfg",
        f"print {job} --simulate",
    ]
    program = f"import sys; sys.path.insert(0, {str(ROOT)!r})\n{WITHOUT_POSIX}"
    done = subprocess.run(
        [sys.executable, "-c", program, *lines], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert all((tmp_path / name).stat().st_size for name in ("job.html", "job.serial", "printer.cfg"))
