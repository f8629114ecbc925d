"""Turns a case's `environment` and `services` into the containers of its task."""

from pathlib import Path

from pydantic import ValidationError

from harness.checks.expect.workspace import Succeeds
from harness.contract.environment import Environment, HealthCheck, Service, named_services
from harness.errors import unknown
from harness.suite.loaders.task_file.cases import Case, EnvironmentFields, ServiceFields, SuitePath
from harness.suite.loaders.task_file.document import FieldError, Location
from harness.suite.loaders.task_file.problems import field_error


def environment_of(case: Case, folder: Path) -> Environment | None:
    written = case.environment
    if written is None:
        return None
    if isinstance(written, str):
        if (folder / written / "Dockerfile").is_file():
            raise FieldError(["environment"], f"{written} is a folder. To build it, write {{path: {written}}}.")
        written = EnvironmentFields(image=written)
    image = _image(written, ["environment"], folder)
    settings = written.model_dump(exclude={"image", "path"}, exclude_none=True)
    if written.health_check:
        settings["health_check"] = HealthCheck(written.health_check)
    try:
        return Environment(image, **settings)
    except ValidationError as invalid:
        error = field_error(invalid, EnvironmentFields)
        raise FieldError(["environment", *error.location[:1]], str(error)) from None


def services_of(case: Case, folder: Path) -> dict[str, Service]:
    services = {name: _service(written, ["services", name], folder) for name, written in case.services.items()}
    try:
        named_services(services)
    except ValueError as error:
        raise FieldError(["services"], f"`services` is wrong: {error}.") from None
    for location, one in case.expectations():
        if isinstance(one, Succeeds) and one.service and one.service not in services:
            problem = f"`service` names one of `services`. {unknown('service', one.service, services)}"
            raise FieldError([*location, "service"], problem)
    return services


def _service(written: ServiceFields, location: Location, folder: Path) -> Service:
    image = _image(written, location, folder)
    settings = written.model_dump(exclude={"image", "path", "files"}, exclude_none=True)
    files = {name: Path(one.path) if isinstance(one, SuitePath) else one for name, one in written.files.items()}
    for name, content in written.files.items():
        if isinstance(content, SuitePath) and not (folder / content.path).exists():
            raise FieldError([*location, "files", name], f"{folder} has no {content.path}. Give a path within it.")
    try:
        return Service(image, files=files, **settings)
    except ValidationError as invalid:
        error = field_error(invalid, ServiceFields)
        raise FieldError([*location, *error.location[:1]], str(error).replace("`[key]`", "A name")) from None


def _image(written: EnvironmentFields | ServiceFields, location: Location, folder: Path) -> str | Path:
    if (written.image is None) == (written.path is None):
        raise FieldError(location, f"`{location[-1]}` needs either `image` or `path`. Give one of them.")
    if written.path and not (folder / written.path / "Dockerfile").is_file():
        problem = f"There is no {written.path}/Dockerfile in {folder}. Give a folder within the suite."
        raise FieldError([*location, "path"], problem)
    return written.image or Path(written.path or "")
