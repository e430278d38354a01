"""Connecting to Temporal, with its SDK's warnings sent to `logging`. Left alone, it prints them on standard output."""

from __future__ import annotations

import logging
from functools import cache
from typing import Any

from folkmoot.errors import needs_extra

with needs_extra("cluster"):
    from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
    from temporalio.client import Client
    from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig


@cache
def sdk_runtime() -> Runtime:
    forwarding = LogForwardingConfig(logging.getLogger("folkmoot.temporal"))
    return Runtime(telemetry=TelemetryConfig(logging=LoggingConfig(LoggingConfig.default.filter, forwarding)))


async def connect(address: str, **settings: Any) -> Client:
    """Try once. It raises `RuntimeError` if there is no server, and `RPCError` if the namespace can't be used."""
    client = await Client.connect(address, runtime=sdk_runtime(), **settings)
    await client.workflow_service.describe_namespace(DescribeNamespaceRequest(namespace=client.namespace))
    return client
