"""A provider for a gang scheduler that is not built in. It drives the lab's stand-in, so that you can try it there."""

from aiconform import api

GROUP = "gang.aiconform.example"


class AcmeGang(api.GangScheduler):
    """Holds pods with a scheduling gate until their whole Gang fits the quota of their Queue."""

    KEY = "x-acme"  # the config gains `use.gang: x-acme`
    NAME = "Acme's gang scheduler"
    API = (GROUP, "Gang", ("v1",))  # it counts as installed where this kind is served
    PERMISSIONS = api.in_namespace(GROUP, "gangs queues", api.MANAGE_AND_PATCH)
    IS_STAND_IN = True  # leave this out for a real product
    has_quota = True

    def __init__(self, workspace: api.Workspace) -> None:
        super().__init__(workspace)
        self.queue: api.Json | None = None
        self.gangs: dict[str, api.Json] = {}

    def set_quota(self, resource: str, devices: int) -> None:
        if self.queue:
            self.workspace.patch_spec(self.queue, {"devices": devices})
        else:
            self.queue = self.workspace.create(api.manifest("queue", devices=devices))

    def create_pod_group(self, name: str, size: int | None) -> api.Json:
        labels = {f"{GROUP}/managed": "true"}
        if self.queue:
            labels[f"{GROUP}/queue"] = api.name_of(self.queue)
        if size:
            self.gangs[name] = self.workspace.create(api.manifest("gang", name=name, size=size))
            labels[f"{GROUP}/gang"] = api.name_of(self.gangs[name])
        return {"metadata": {"labels": labels}, "spec": {"schedulingGates": [{"name": f"{GROUP}/admission"}]}}

    def why_waiting(self, name: str, pods: list[api.Json]) -> str | None:
        status = self.workspace.read(self.gangs[name]).get("status", {}) if name in self.gangs else {}
        message: str = status.get("message", "")
        return message if "no room for the whole gang" in message else None
