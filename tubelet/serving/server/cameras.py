"""The attached cameras. Each is tracked whether or not anyone reads its results, until it is detached."""

import asyncio
import contextlib
import logging
from collections.abc import Iterator
from datetime import datetime, timezone

from fastapi import HTTPException

from tubelet.api import Run
from tubelet.errors import TubeletError
from tubelet.serving.server.camera_file import CameraFile
from tubelet.serving.server.camera_hosts import CameraHosts
from tubelet.serving.server.options import Attachment
from tubelet.serving.server.replies import RETRY, explain, problem
from tubelet.serving.server.results import Results
from tubelet.serving.server.service import STOPPING, Service, Slot
from tubelet.serving.server.sources import open_camera
from tubelet.serving.server.subscriptions import Subscription

FIRST_RETRY, LONGEST_RETRY = 1.0, 30.0  # seconds between attempts, doubling

logger = logging.getLogger(__name__)


class Camera:
    """Once it has connected or is `attached`, whatever ends its tracking is followed by another attempt."""

    def __init__(
        self, name: str, attachment: Attachment, hosts: CameraHosts, service: Service, *, attached: bool
    ) -> None:
        self.name, self.attachment, self.attached = name, attachment, attached
        self.subscriptions: set[Subscription] = set()
        self.run: Run | None = None
        self.results: Results | None = None
        self.since: datetime | None = None
        self.frames = 0
        self.error: str | None = None
        self.connected: asyncio.Future[Exception | None] = asyncio.get_running_loop().create_future()
        self.detached = asyncio.Event()
        self._hosts, self._service = hosts, service
        self.task = asyncio.create_task(self._live())

    @contextlib.contextmanager
    def subscribe(self) -> Iterator[Subscription]:
        most = self._service.limits.subscribers
        if self._service.draining.is_set():
            raise HTTPException(503, STOPPING, RETRY)
        if len(self.subscriptions) >= most:
            raise HTTPException(429, f"the camera has {most} subscribers; try again when one has left", RETRY)
        self.subscriptions.add(subscription := Subscription())
        try:
            yield subscription
        finally:
            self.subscriptions.remove(subscription)

    async def _live(self) -> None:
        service, delay = self._service, FIRST_RETRY
        ending = asyncio.ensure_future(_either(self.detached, service.draining))
        await _either(service.loaded, self.detached, service.draining)
        while True:
            failure = await self._attempt(ending)
            if not self.connected.done():
                self.connected.set_result(failure)
            last_lines = self.results.ending() if self.results else []
            tracked = self.run is not None
            self.run, self.results, self.since, self.frames = None, None, None, 0
            if ending.done() or (not self.attached and self.connected.result()):
                break
            why = failure.detail if failure else "its stream ended"
            if why != self.error:
                logger.warning("camera %s is not tracked, and will be tried again: %s", self.name, why)
            self.error = why
            if tracked:
                self._end_subscriptions([*last_lines, problem(why)])
            await asyncio.wait([ending], timeout=delay)
            delay = min(2 * delay, LONGEST_RETRY)
        ending.cancel()
        self._end_subscriptions(last_lines + [problem(STOPPING)] * service.draining.is_set())

    async def _attempt(self, ending: asyncio.Future[None]) -> HTTPException | None:
        if ending.done() and self.attached:
            return None
        try:
            self._hosts.check(self.attachment.url)  # the operator may since have changed what is allowed
            async with self._service.slot("camera") as slot:
                await slot.call(slot.configure, self.attachment, "live")  # before any connection
                run = self.run = await slot.call(self._connect, slot)
                self.results, self.since, self.error = slot.results, datetime.now(timezone.utc), None
                if not self.connected.done():
                    self.connected.set_result(None)
                await self._follow(run, slot, ending)
        except HTTPException as error:  # made anew, since a traceback would keep the camera's frames
            return HTTPException(error.status_code, error.detail, error.headers)
        except Exception as error:
            return HTTPException(400 if isinstance(error, TubeletError) else 500, explain(error))
        return None

    def _connect(self, slot: Slot) -> Run:
        try:
            source = open_camera(self.attachment.url, slot)
        except TubeletError as error:
            raise HTTPException(502, str(error)) from None
        return slot.track(source)

    async def _follow(self, run: Run, slot: Slot, ending: asyncio.Future[None]) -> None:
        def stop(_: object) -> None:
            run.stop()

        ending.add_done_callback(stop)
        results = map(slot.results.of, run)
        try:
            while result := await slot.call(next, results, None):
                self.frames += 1
                lost = sum(subscription.put(result) for subscription in self.subscriptions)
                self._service.metrics.drops.labels("results").inc(lost)
        finally:
            ending.remove_done_callback(stop)

    def _end_subscriptions(self, last_lines: list[str]) -> None:
        for subscription in self.subscriptions:
            subscription.end(last_lines)


async def _either(*events: asyncio.Event) -> None:
    waits = [asyncio.ensure_future(event.wait()) for event in events]
    try:
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for wait in waits:
            wait.cancel()


class Cameras:
    def __init__(self, service: Service) -> None:
        settings = service.settings
        self._service, self._hosts = service, CameraHosts(settings.camera_hosts)
        self._file = (
            CameraFile(settings.camera_file) if settings.camera_file and settings.camera_hosts else None
        )
        self._named: dict[str, Camera] = {}
        self._changing = asyncio.Lock()

    def __iter__(self) -> Iterator[Camera]:
        return (camera for camera in self._named.values() if camera.attached)

    def __getitem__(self, name: str) -> Camera:
        for camera in self:
            if camera.name == name:
                return camera
        raise HTTPException(404, f"there is no camera {name!r}; GET /v1/cameras lists them")

    def restore(self) -> None:
        """They are listed at once, and connect as soon as the models are loaded."""
        for name, attachment in self._file.cameras.items() if self._file else ():
            self._named[name] = Camera(name, attachment, self._hosts, self._service, attached=True)

    def close(self) -> None:
        if self._file:
            self._file.close()

    async def attach(self, name: str, attachment: Attachment) -> Camera:
        """Returns once the first frame has come and the camera is remembered."""
        self._hosts.check(attachment.url)
        self._service.ready_engine()
        if camera := self._named.get(name):
            if camera.attached and camera.attachment.model_dump() == attachment.model_dump():
                return camera
            raise HTTPException(409, f"there is already a camera {name!r}; DELETE it first")
        camera = self._named[name] = Camera(name, attachment, self._hosts, self._service, attached=False)
        try:
            if error := await camera.connected:
                raise error
            await self._remember(camera, True)
        except BaseException:
            await self._end(camera)
            raise
        return camera

    async def detach(self, name: str) -> None:
        """Returns once the subscribers have been given its last frame, and its place is free."""
        await self._remember(camera := self[name], False)
        await self._end(camera)

    async def _remember(self, camera: Camera, attached: bool) -> None:
        async with self._changing:
            kept = [each for each in self if each is not camera] + [camera] * attached
            try:
                if self._file:
                    await asyncio.to_thread(self._file.write, {each.name: each.attachment for each in kept})
            except OSError as error:
                raise HTTPException(
                    507, f"the list of cameras cannot be stored ({error.strerror}), so it is unchanged"
                ) from None
            camera.attached = attached

    async def _end(self, camera: Camera) -> None:
        camera.detached.set()
        await asyncio.shield(camera.task)
        if self._named.get(camera.name) is camera:
            del self._named[camera.name]
