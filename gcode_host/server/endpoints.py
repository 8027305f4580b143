"""Klipper's API endpoints, over whatever stands behind the socket."""

import logging
import os
import platform
import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any, NamedTuple, Protocol

import msgspec
from msgspec import Meta, Struct

from gcode_host import __version__
from gcode_host.errors import HostError
from gcode_host.server.api_socket import ApiSocket, Client
from gcode_host.server.subscriptions import Snapshot, Subscription, Template, Wanted

OnDone = Callable[[HostError | None], object]

MAX_QUERIED = 4000  # objects and fields in one query
MAX_SCRIPT_LINES = 5000
MAX_LINES_WHILE_PRINTING = 100  # No line of the job is read until a script is over.
MAX_REMOTE_METHODS = 200

_SCRIPTS = {
    "gcode/restart": "RESTART",
    "gcode/firmware_restart": "FIRMWARE_RESTART",
    "pause_resume/pause": "PAUSE",
    "pause_resume/resume": "RESUME",
    "pause_resume/cancel": "CANCEL_PRINT",
}

log = logging.getLogger(__name__)


class Backend(Protocol):
    """A printer, or the reason why there is none. No call waits."""

    def now_s(self) -> float: ...
    def names(self) -> list[str]: ...
    def status(self, name: str) -> Mapping[str, Any]:
        """Empty for an unknown object."""

    def submit(self, script: str, on_done: OnDone) -> None: ...
    def emergency_stop(self) -> None: ...


class Parameters(Struct):
    """Those of all the endpoints."""

    objects: Wanted | None = None
    script: str | None = None
    remote_method: Annotated[str, Meta(max_length=200)] | None = None
    response_template: Template = {}


class _Message(Struct):
    id: Any = None
    method: Any = None
    params: Any = {}


class Request(NamedTuple):
    client: Client
    id: Any
    parameters: Parameters = Parameters()

    def reply(self, result: Mapping[str, Any]) -> None:
        if self.id is not None:
            self.client.send({"id": self.id, "result": result})

    def conclude(self, error: Exception | None) -> None:
        if error is None:
            self.reply({})
        elif self.id is not None:
            self.client.send({"id": self.id, "error": {"error": "WebRequestError", "message": str(error)}})


class Endpoints:
    """`paths` are `info`'s klipper_path, config_file and log_file. `greeting` goes to each new console."""

    def __init__(
        self, api: ApiSocket, backend: Backend, paths: Mapping[str, str], greeting: Callable[[], str] = str
    ) -> None:
        self._api, self._backend, self._paths, self._greeting = api, backend, paths, greeting
        self._subscriptions: dict[Client, Subscription] = {}
        self._job_state: str | None = None
        self._finished: list[tuple[Request, HostError | None]] = []
        self._consoles: dict[Client, Template] = {}
        self._remote_methods: dict[str, tuple[Client, Template]] = {}
        self._handlers: dict[str, Callable[[Request], None]] = {
            "info": self._info,
            "list_endpoints": lambda request: request.reply({"endpoints": list(self._handlers)}),
            "emergency_stop": self._emergency_stop,
            "register_remote_method": self._register_remote_method,
            "objects/list": lambda request: request.reply({"objects": backend.names()}),
            "objects/query": self._query,
            "objects/subscribe": self._subscribe,
            "gcode/help": self._help,
            "gcode/script": self._script,
            "gcode/subscribe_output": self._subscribe_output,
            "query_endstops/status": self._query_endstops,
            **{name: partial(self._run, script) for name, script in _SCRIPTS.items()},
        }

    def poll(self) -> None:
        # Moonraker must learn that a job has ended before anyone who asks it can start the next.
        if (state := self._backend.status("print_stats").get("state")) != self._job_state:
            self._job_state = state
            self.send_changes()
        self._api.poll(self._handle)
        self.answer_finished()

    def answer_finished(self) -> None:
        if self._finished:
            self.send_changes()

    def send_changes(self) -> None:
        """And then the answers to finished scripts: a client that has one expects to have seen the effect."""
        self._subscriptions = {c: each for c, each in self._subscriptions.items() if not c.closed}
        self._consoles = {client: each for client, each in self._consoles.items() if not client.closed}
        snapshot = self._snapshot()
        for client, subscription in self._subscriptions.items():
            try:
                subscription.send_changes(snapshot)
            except Exception:  # A front end is never worth a print.
                log.exception("Sending the status")
                client.close("its status cannot be sent")
        finished, self._finished = self._finished, []
        for request, error in finished:
            request.conclude(error)

    def say(self, text: str) -> None:
        for client, template in self._consoles.items():
            client.send({**template, "params": {"response": text}})

    def call_remote(self, method: str, parameters: Mapping[str, Any]) -> bool:
        """False if no client offers the method."""
        client, template = self._remote_methods.get(method, (None, {}))
        if client is None or client.closed:
            return False
        client.send({**template, "params": parameters})
        return True

    def _handle(self, client: Client, data: bytes) -> None:
        try:
            message = msgspec.json.decode(data, type=_Message)
        except (ValueError, RecursionError) as error:
            client.close(f"it sent something other than a JSON object: {error}")
            return
        request = Request(client, message.id if isinstance(message.id, int | float | str) else None)
        try:
            if not isinstance(message.method, str) or message.method not in self._handlers:
                raise HostError(f"There is no endpoint {str(message.method)[:80]}")
            parameters = msgspec.convert(message.params, Parameters)
            self._handlers[message.method](request._replace(parameters=parameters))
        except (HostError, msgspec.ValidationError) as error:
            request.conclude(error)
        except Exception as error:
            log.exception("Serving a request")
            request.conclude(error)

    def _snapshot(self) -> Snapshot:
        return Snapshot(self._backend.status, self._backend.now_s())

    def _info(self, request: Request) -> None:
        request.reply(
            {
                **self._backend.status("webhooks"),
                **self._paths,
                "hostname": platform.node(),
                "python_path": sys.executable,
                "process_id": os.getpid(),
                "user_id": os.getuid(),
                "group_id": os.getgid(),
                # Front ends take a bare number for Klipper's version, and would call it too old.
                "software_version": f"gcode-host {__version__}",
                "cpu_info": f"{os.cpu_count()} core {platform.machine()}",
            }
        )

    def _emergency_stop(self, request: Request) -> None:
        self._backend.emergency_stop()
        request.reply({})

    def _register_remote_method(self, request: Request) -> None:
        if (name := request.parameters.remote_method) is None:
            raise HostError("The parameter remote_method is missing")
        self._remote_methods = {n: each for n, each in self._remote_methods.items() if not each[0].closed}
        if len(self._remote_methods) >= MAX_REMOTE_METHODS:
            raise HostError(f"There are {MAX_REMOTE_METHODS} remote methods already, the limit")
        self._remote_methods[name] = request.client, request.parameters.response_template
        request.reply({})

    def _query(self, request: Request) -> None:
        snapshot = self._snapshot()
        request.reply({"eventtime": snapshot.time_s, "status": snapshot.select(_wanted(request))})

    def _subscribe(self, request: Request) -> None:
        snapshot, template = self._snapshot(), request.parameters.response_template
        subscription = Subscription(request.client, _wanted(request), template, snapshot)
        self._subscriptions[request.client] = subscription
        request.reply({"eventtime": snapshot.time_s, "status": subscription.sent})

    def _help(self, request: Request) -> None:
        commands = self._backend.status("gcode").get("commands", {})
        request.reply({name: about["help"] for name, about in commands.items() if about})

    def _script(self, request: Request) -> None:
        if (script := request.parameters.script) is None:
            raise HostError("The parameter script is missing")
        lines = len(script.splitlines())
        if lines > MAX_SCRIPT_LINES:
            raise HostError(f"The script has over {MAX_SCRIPT_LINES} lines, the limit. Print it as a job.")
        if lines > MAX_LINES_WHILE_PRINTING and self._job_state == "printing":
            raise HostError(f"A job allows scripts of {MAX_LINES_WHILE_PRINTING} lines at most. Pause first.")
        self._run(script, request)

    def _run(self, script: str, request: Request) -> None:
        self._backend.submit(script, lambda error: self._finished.append((request, error)))

    def _subscribe_output(self, request: Request) -> None:
        template = self._consoles[request.client] = request.parameters.response_template
        request.reply({})
        if greeting := self._greeting():
            request.client.send({**template, "params": {"response": greeting}})

    def _query_endstops(self, request: Request) -> None:
        def on_done(error: HostError | None) -> None:
            if error:
                request.conclude(error)
                return
            switches = self._backend.status("query_endstops")["last_query"]
            request.reply({name: "TRIGGERED" if is_hit else "open" for name, is_hit in switches.items()})

        self._backend.submit("QUERY_ENDSTOPS", on_done)


def _wanted(request: Request) -> Wanted:
    if (wanted := request.parameters.objects) is None:
        raise HostError("The parameter objects is missing")
    if sum(1 + len(fields or ()) for fields in wanted.values()) > MAX_QUERIED:
        raise HostError(f"The query names over {MAX_QUERIED} objects and fields, the limit")
    return wanted
