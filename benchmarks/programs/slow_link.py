"""A TCP proxy on loopback with a bandwidth and a round-trip time, which all connections share.

It prints its port. For each line on its input, it prints how many bytes the server has sent.
"""

import asyncio
import sys
import time

port, megabits, milliseconds = int(sys.argv[1]), float(sys.argv[2]), float(sys.argv[3])
free_at = {"up": 0.0, "down": 0.0}
carried = {"up": 0, "down": 0}


async def carry(reader, writer, way):
    in_flight = asyncio.Queue(64)

    async def deliver():
        while (packet := await in_flight.get()) is not None:
            arrives, data = packet
            await asyncio.sleep(arrives - time.monotonic())
            if not writer.is_closing():
                writer.write(data)
        writer.close()

    delivery = asyncio.create_task(deliver())
    try:
        while data := await reader.read(2**16):
            carried[way] += len(data)
            free_at[way] = max(free_at[way], time.monotonic()) + len(data) * 8 / (megabits * 1e6)
            await in_flight.put((free_at[way] + milliseconds / 2000, data))
    finally:
        await in_flight.put(None)
        await delivery


async def serve(from_client, to_client):
    from_server, to_server = await asyncio.open_connection("127.0.0.1", port)
    ways = carry(from_client, to_server, "up"), carry(from_server, to_client, "down")
    await asyncio.gather(*ways, return_exceptions=True)


async def main():
    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    while await asyncio.to_thread(sys.stdin.readline):
        print(carried["down"], flush=True)


asyncio.run(main())
