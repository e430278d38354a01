"""A host and two workers, each a process of its own, pass 10 MB with raised limits."""

import asyncio
import hashlib
import random
import sys

from autogen_core import AgentId, MessageContext, RoutedAgent, message_handler, try_get_known_serializers_for_type
from autogen_ext.runtimes.grpc import GrpcWorkerAgentRuntime, GrpcWorkerAgentRuntimeHost
from probe import note
from stage import Text, free_address

LIMITS = [("grpc.max_send_message_length", 20_000_000), ("grpc.max_receive_message_length", 20_000_000)]


class Mirror(RoutedAgent):
    @message_handler
    async def on_text(self, message: Text, ctx: MessageContext) -> Text:
        return Text(message.text[::-1])


async def serve(role, address):
    if role == "host":
        part = GrpcWorkerAgentRuntimeHost(address=address, extra_grpc_config=LIMITS)
        part.start()
    else:
        part = GrpcWorkerAgentRuntime(host_address=address, extra_grpc_config=LIMITS)
        await part.start()
        await Mirror.register(part, "mirror", lambda: Mirror("Reverses text."))
    serving = asyncio.create_task(part.stop_when_signal())
    await asyncio.sleep(0.2)
    print("ready", flush=True)
    await serving


async def main():
    address, parts = free_address(), []
    try:
        for role in ("host", "worker"):
            parts.append(
                await asyncio.create_subprocess_exec(*sys.orig_argv, role, address, stdout=asyncio.subprocess.PIPE)
            )
            assert await parts[-1].stdout.readline() == b"ready\n"
        sender = GrpcWorkerAgentRuntime(host_address=address, extra_grpc_config=LIMITS)
        await sender.start()
        sender.add_message_serializer(try_get_known_serializers_for_type(Text))
        text = random.Random(1).randbytes(5_000_000).hex()
        reply = await sender.send_message(Text(text), AgentId("mirror", "a"))
        note("the reply", [len(reply.text), reply.text == text[::-1], hashlib.sha256(reply.text.encode()).hexdigest()])
        await sender.stop()
    finally:
        for part in reversed(parts):
            part.terminate()
            await part.wait()
    note("exit codes", [part.returncode for part in parts])


asyncio.run(serve(*sys.argv[1:]) if sys.argv[1:] else main())
