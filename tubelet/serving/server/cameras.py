"""The attached cameras. Each is tracked whether or not anyone reads its results."""

import asyncio
import contextlib
import logging
from collections.abc import Iterator
from typing import Any

from fastapi import HTTPException

from tubelet.api import Run, track
from tubelet.errors import TubeletError
from tubelet.media.reader import open_source
from tubelet.media.writers import json_line
from tubelet.serving.server.camera_hosts import CameraHosts
from tubelet.serving.server.replies import explain, problem
from tubelet.serving.server.service import RETRY, STOPPING, Service, Slot

BACKLOG = 256  # results that a subscriber may fall behind by; then it loses the oldest

Subscription = asyncio.Queue[str | None]  # None ends it

logger = logging.getLogger(__name__)


class Camera:
    def __init__(self, name: str, url: str, keywords: dict[str, Any], service: Service) -> None:
        self.name, self.keywords, self.frames = name, keywords, 0
        self.subscriptions: set[Subscription] = set()
        self.run: Run | None = None
        self.connected: asyncio.Future[Exception | None] = asyncio.get_running_loop().create_future()
        self.detached = asyncio.Event()
        self._service = service
        self.task = asyncio.create_task(self._live(url))

    @contextlib.contextmanager
    def subscribe(self) -> Iterator[Subscription]:
        most = self._service.limits.subscribers
        if len(self.subscriptions) >= most:
            raise HTTPException(429, f"the camera has {most} subscribers; try again when one has left", RETRY)
        subscription: Subscription = asyncio.Queue(BACKLOG)
        self.subscriptions.add(subscription)
        try:
            yield subscription
        finally:
            self.subscriptions.remove(subscription)

    def publish(self, line: str | None) -> None:
        for subscription in self.subscriptions:
            if subscription.full():
                subscription.get_nowait()
                self._service.metrics.drops.labels("results").inc()
            subscription.put_nowait(line)

    async def _live(self, url: str) -> None:
        try:
            async with self._service.slot("camera") as slot:
                try:
                    await slot.call(lambda: slot.engine.stream(**self.keywords))  # before any connection
                    self.run = await slot.call(self._connect, url, slot)
                    self.connected.set_result(None)
                    await self._follow(self.run, slot)
                finally:
                    self.detached.set()
            if self._service.draining.is_set():
                self.publish(problem(STOPPING))
        except Exception as error:
            if self.connected.done():
                logger.warning("camera %s is detached: %s", self.name, why := explain(error))
                self.publish(problem(why))
            else:
                self.connected.set_result(error)
        self.publish(None)

    def _connect(self, url: str, slot: Slot) -> Run:
        try:
            source = open_source(url)
        except TubeletError as error:
            raise HTTPException(502, str(error)) from None
        slot.cleanup.callback(source.stop)
        self._service.check_frame(source.width, source.height)
        return slot.cleanup.enter_context(
            contextlib.closing(track(source, engine=slot.engine, **self.keywords))
        )

    async def _follow(self, run: Run, slot: Slot) -> None:
        metrics = self._service.metrics
        ends = [asyncio.ensure_future(event.wait()) for event in (self.detached, self._service.draining)]
        for end in ends:
            end.add_done_callback(lambda _: run.stop())
        try:
            while (frame := await slot.call(next, run, None)) is not None:
                self.frames += 1
                metrics.count("camera", frame)
                if self.subscriptions:
                    self.publish(json_line(frame))
        finally:
            for end in ends:
                end.cancel()


class Cameras:
    def __init__(self, service: Service) -> None:
        self._service, self._hosts = service, CameraHosts(service.settings.camera_hosts)
        self._named: dict[str, Camera] = {}

    def __iter__(self) -> Iterator[Camera]:
        return (camera for camera in self._named.values() if camera.run and not camera.detached.is_set())

    def __getitem__(self, name: str) -> Camera:
        for camera in self:
            if camera.name == name:
                return camera
        raise HTTPException(404, f"there is no camera {name!r}; GET /v1/cameras lists them")

    async def attach(self, name: str, url: str, keywords: dict[str, Any]) -> Camera:
        """Returns once the first frame has come."""
        self._hosts.check(url)
        if name in self._named:
            raise HTTPException(409, f"there is already a camera {name!r}; DELETE it first")
        camera = self._named[name] = Camera(name, url, keywords, self._service)
        camera.task.add_done_callback(lambda _: self._named.pop(name))
        if error := await asyncio.shield(camera.connected):
            raise error
        return camera

    async def detach(self, name: str) -> None:
        """Returns once the subscribers have been given its last frame, and its place is free."""
        camera = self[name]
        camera.detached.set()
        await asyncio.shield(camera.task)
