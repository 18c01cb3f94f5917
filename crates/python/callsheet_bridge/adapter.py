"""What differs between the lines of ansible-core, and every private name that the bridge needs."""

from __future__ import annotations

import ast
import base64
import contextlib
import functools
import inspect
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import jinja2

VERSION = ""
# From 2.19 on, text is a template only if it is marked so; before, unless it is marked unsafe.
MARKS_TRUST = False
# The descriptor of callsheet's own standard output, for callbacks.
STANDARD_OUTPUT = 1
OMIT_TOKEN = "__omit_place_holder__callsheet"
PATHS: dict[str, str] = {}
SECRETS: list[tuple[str, Any]] = []


def start(settings: dict[str, Any]) -> None:
    global VERSION, MARKS_TRUST
    from ansible.release import __version__

    VERSION = __version__
    line = tuple(map(int, VERSION.split(".")[:2]))
    if line < (2, 14):
        raise RuntimeError(f"it is ansible-core {VERSION}, and callsheet needs 2.14 or later")
    from ansible.parsing.vault import VaultSecret
    from ansible.utils.display import Display

    MARKS_TRUST = line >= (2, 19)
    set_command_line({"verbosity": settings["verbosity"]})
    Display().verbosity = settings["verbosity"]
    find_collections(settings["collections"])
    SECRETS.extend((name, VaultSecret(base64.b64decode(password))) for name, password in settings["vault"])
    if MARKS_TRUST:
        from ansible.parsing.vault import VaultSecretsContext

        VaultSecretsContext.initialize(VaultSecretsContext(SECRETS))
    # Every worker needs these, so they are imported before any is forked.
    import ansible.executor.module_common
    import ansible.template  # noqa: F401


def find_collections(roots: list[str]) -> None:
    from ansible.plugins import loader

    if hasattr(loader, "init_plugin_loader"):
        loader.init_plugin_loader(roots)
        return
    # 2.14 has installed its finder by now, with the configured roots. It takes more only as playbooks' folders.
    from ansible.utils.collection_loader import AnsibleCollectionConfig

    finder = AnsibleCollectionConfig.collection_finder
    finder.set_playbook_paths([])
    finder._n_playbook_paths, finder._n_cached_collection_paths = roots, None
    finder._reload_hack("ansible_collections")
    finder._reload_hack("ansible_collections.ansible")


def set_command_line(options: dict[str, Any]) -> None:
    from ansible import context
    from ansible.utils.context_objects import CLIArgs

    context.CLIARGS = CLIArgs(options)


def as_loaded(value: Any) -> Any:
    """In the types that the YAML loader gives before 2.19. Plugins test for them, to tell what may be a template."""
    if MARKS_TRUST or isinstance(value, jinja2.Undefined):
        return value
    from ansible.parsing.yaml.objects import AnsibleMapping, AnsibleSequence, AnsibleUnicode

    if type(value) is dict:
        return AnsibleMapping((key, as_loaded(member)) for key, member in value.items())
    if type(value) is list:
        return AnsibleSequence(map(as_loaded, value))
    return AnsibleUnicode(value) if type(value) is str else value


def group(name: str) -> Any:
    """Ansible would warn again of odd characters in its name."""
    from ansible.inventory.group import Group

    made = Group("unnamed")
    made.name = name
    return made


def inventory_manager(loader: Any, data: Any) -> Any:
    from ansible.inventory.manager import InventoryManager

    manager = InventoryManager(loader, parse=False)
    manager._inventory = data
    return manager


def keywords(owner: Any) -> dict[str, str]:
    """A play's or a task's keywords, in a form that shows any change."""
    return {name: repr(getattr(owner, name)) for name in owner.fattributes}


def clean_up() -> None:
    with contextlib.suppress(Exception):
        from ansible import constants

        shutil.rmtree(constants.DEFAULT_LOCAL_TMP)


def trusted(text: str) -> Any:
    if MARKS_TRUST:
        from ansible.template import trust_as_template

        return trust_as_template(text)
    return text


def unsafe(value: Any) -> Any:
    if MARKS_TRUST:
        return value
    from ansible.utils.unsafe_proxy import wrap_var

    return wrap_var(value)


def is_unsafe(text: str) -> bool:
    return hasattr(text, "__UNSAFE__")


def is_trusted(text: str) -> bool:
    if MARKS_TRUST:
        from ansible.template import is_trusted_as_template

        return bool(is_trusted_as_template(text))
    return not is_unsafe(text)


def is_vaulted(value: Any) -> bool:
    return type(value).__name__ in ("AnsibleVaultEncryptedUnicode", "EncryptedString")


def undefined(message: str) -> Any:
    if MARKS_TRUST:
        return jinja2.StrictUndefined(hint=message)
    from ansible.template import AnsibleUndefined

    return AnsibleUndefined(hint=message)


def fail_if_undefined(value: Any) -> None:
    if isinstance(value, jinja2.Undefined):
        value._fail_with_undefined_error()


def omit() -> Any:
    if MARKS_TRUST:
        from ansible._internal._templating._utils import Omit

        return Omit
    return OMIT_TOKEN


def error(message: str, is_about_undefined: bool) -> Exception:
    from ansible.errors import AnsibleError, AnsibleUndefinedVariable

    made: Exception = (AnsibleUndefinedVariable if is_about_undefined else AnsibleError)(message)
    return made


def is_undefined(raised: BaseException) -> bool:
    from ansible.errors import AnsibleUndefinedVariable

    return isinstance(raised, (AnsibleUndefinedVariable, jinja2.UndefinedError))


def is_meant(raised: BaseException) -> bool:
    """Whether a plugin raised it on purpose, so that its traceback says nothing."""
    from ansible.errors import AnsibleError

    return isinstance(raised, (AnsibleError, jinja2.TemplateError))


def data_loader(folder: str) -> Any:
    from ansible.parsing.dataloader import DataLoader

    loader = DataLoader()
    loader.set_basedir(folder)
    loader.set_vault_secrets(SECRETS)
    return loader


def templar(loader: Any, variables: dict[str, Any]) -> Any:
    from ansible.template import Templar

    return Templar(loader=loader, variables=variables)


def function_names(kind: str) -> list[str]:
    """The names that the project's and the user's filter or test files define."""
    import ansible
    from ansible.plugins import loader

    plugins = getattr(loader, f"{kind}_loader")
    builtin = os.path.dirname(ansible.__file__) + os.sep
    files = [
        file for file in loader.PluginLoader.all(plugins, _dedupe=False) if not file._original_path.startswith(builtin)
    ]
    return [name for file in files for name in getattr(file, f"{kind}s")()]


@functools.cache
def find_function(kind: str, name: str) -> Any:
    from ansible.errors import AnsibleError
    from ansible.plugins import loader

    found = getattr(loader, f"{kind}_loader").get(name)
    if not found:
        raise AnsibleError(f"No {kind} named '{name}'.")
    return found.j2_function


@functools.cache
def bare_templar(folder: str) -> Any:
    return templar(data_loader(folder), {})


def call_function(kind: str, name: str, args: list[Any], options: dict[str, Any], variables: Any, folder: str) -> Any:
    """`variables` is a mapping of rendered values, for a function that asks for its context."""
    function = find_function(kind, name)
    wanted = getattr(getattr(function, "jinja_pass_arg", None), "name", None)
    with template_context(folder) as environment:
        context = jinja2.runtime.Context(environment, variables, None, {})
        first = {"context": [context], "eval_context": [context.eval_ctx], "environment": [environment]}
        result = function(*first.get(wanted or "", []), *args, **options)
        return list(result) if isinstance(result, Iterator) else result


@contextlib.contextmanager
def template_context(folder: str) -> Iterator[Any]:
    """Gives Jinja's environment. From 2.19 on, plugins may only run within a render."""
    made = bare_templar(folder)
    if not MARKS_TRUST:
        yield made.environment
        return
    from ansible._internal._templating._engine import TemplateOptions
    from ansible._internal._templating._jinja_common import JinjaCallContext
    from ansible._internal._templating._utils import TemplateContext

    engine = made._engine
    with TemplateContext(template_value="", templar=engine, options=TemplateOptions.DEFAULT), JinjaCallContext(False):
        yield engine.environment


def run_lookup(name: str, terms: list[Any], options: dict[str, Any], variables: dict[str, Any], loader: Any) -> Any:
    from ansible.errors import AnsibleError
    from ansible.plugins.loader import lookup_loader

    made = templar(loader, variables)
    if MARKS_TRUST:
        asked = trusted("query(name, *terms, **options)")
        given = {"__name": name, "__terms": terms, "__options": options}
        call = re.sub(r"\b(name|terms|options)\b", r"__\1", asked)
        return made.copy_with_new_env(available_variables=variables | given).evaluate_expression(trusted(call))
    plugin = lookup_loader.get(name, loader=loader, templar=made)
    if plugin is None:
        raise AnsibleError(f"lookup plugin ({name}) not found")
    return plugin.run(terms, variables=variables, **options)


def module_archive(name: str, path: str) -> tuple[str, bytes]:
    """A module's importable name, and the zip in which Ansible would send it with its module_utils."""
    from ansible import constants
    from ansible.executor.module_common import modify_module

    made = templar(data_loader("."), {})
    # Ansible would reuse a zip of the same name from its temporary folder, though the files have changed since.
    usual = constants.DEFAULT_LOCAL_TMP
    constants.DEFAULT_LOCAL_TMP = tempfile.mkdtemp(dir=usual)
    try:
        built = modify_module(
            module_name=name,
            module_path=path,
            module_args={},
            templar=made,
            task_vars={"ansible_python_interpreter": "/usr/bin/python3"},
        )
    finally:
        constants.DEFAULT_LOCAL_TMP = usual
    wrapper = (built.b_module_data if MARKS_TRUST else built[0]).decode()
    data = re.findall(r"(?:ZIPDATA = |zip_data=)b?(?:'|\"\"\")([A-Za-z0-9+/=]{100,})", wrapper)[-1]
    return ast.literal_eval(re.findall(r"(?:mod_name|module_fqn)=('[^']+')", wrapper)[-1]), base64.b64decode(data)


def module_utils_folders() -> list[str]:
    from ansible.plugins.loader import module_utils_loader

    return list(module_utils_loader._get_paths(subdirs=False))


def place_task(task: Any, path: str, search_path: list[str], role: dict[str, str] | None) -> None:
    """Tells a task that was loaded from no file where it stands."""

    class Role:
        _role_path = role and role["path"]
        _role_name = role and role["name"]
        _role_collection = None
        _metadata = None

        def get_name(self, include_role_fqcn: bool = True) -> Any:
            return self._role_name

        def __str__(self) -> str:
            return str(self._role_name)

    task.squash()
    task._role = Role() if role else None
    # On the class and by id, so that copies of the task know too.
    PATHS[task._uuid] = path
    type(task).get_path = lambda self: PATHS.get(self._uuid, path)
    type(task).get_search_path = lambda self: list(search_path)


def execute(
    host: Any,
    task: Any,
    variables: dict[str, Any],
    play_context: Any,
    loader: Any,
    manager: Any,
    connection: Any,
    connected: Callable[[Any], None],
) -> tuple[dict[str, Any], Any]:
    """Runs a task once, as one of Ansible's workers would, and gives its result and its connection, left open.

    `connection` is that of the item before, if any. `connected` sees the connection when its options are set.
    """
    from ansible.executor.task_executor import TaskExecutor
    from ansible.plugins import loader as plugin_loaders

    # Until the action has returned, a failure is an error that was raised, by it or before it.
    has_raised = hasattr(TaskExecutor, "_get_action_handler_with_module_context")

    class Executor(TaskExecutor):  # type: ignore[misc]
        def _set_connection_options(self, *args: Any, **options: Any) -> Any:
            names = super()._set_connection_options(*args, **options)
            connected(self._connection)
            return names

        def _get_action_handler_with_module_context(self, *args: Any, **options: Any) -> Any:
            handler, context = super()._get_action_handler_with_module_context(*args, **options)
            run = handler.run

            def run_and_note(*args: Any, **options: Any) -> Any:
                nonlocal has_raised
                result = run(*args, **options)
                has_raised = False
                return result

            handler.run = run_and_note
            return handler, context

        def _execute(self, *args: Any, **options: Any) -> Any:
            nonlocal connection
            self._connection = connection
            try:
                return super()._execute(*args, **options)
            finally:
                # The executor closes the connection that it ends with.
                connection, self._connection = self._connection, None

    class Queue:
        def __getattr__(self, name: str) -> Callable[..., None]:
            return lambda *args, **options: None

    offered = {
        "host": host,
        "task": task,
        "job_vars": variables,
        "play_context": play_context,
        "new_stdin": open(os.devnull),
        "loader": loader,
        "shared_loader_obj": getattr(plugin_loaders, "get_plugin_loader_namespace", lambda: plugin_loaders)(),
        "final_q": Queue(),
        "variable_manager": manager,
    }
    with contextlib.ExitStack() as contexts:
        if MARKS_TRUST:
            from ansible._internal._task import TaskContext

            create = getattr(TaskContext, "create", None)
            contexts.enter_context(
                create(task=task, task_vars=variables, host_name=host.name) if create else TaskContext(task)
            )
        result = Executor(**{name: offered[name] for name in inspect.signature(TaskExecutor).parameters}).run()
        if hasattr(result, "as_result_dict"):
            # That leaves out an action's own wish to hide its result.
            result = result.as_result_dict() | ({"_ansible_no_log": True} if result.no_log else {})
        return plain_result(result) | {"_ansible_aborted": has_raised}, connection


@functools.cache
def usual_module_runner() -> Any:
    from ansible.plugins.action import ActionBase

    return ActionBase._execute_module


def divert_modules(run: Callable[[Any, str, dict[str, Any]], dict[str, Any] | None] | None) -> None:
    """`run` gets an action's task, and a module's name and arguments. Without a result, Ansible runs it."""
    from ansible.plugins.action import ActionBase

    usual = usual_module_runner()
    if run is None:
        ActionBase._execute_module = usual
        return

    def execute_module(self: Any, *args: Any, **options: Any) -> Any:
        # Ansible starts no background job on a connection that always pipelines.
        self._connection.always_pipeline_modules = not options.get("wrap_async")
        is_plain = not (args or options.get("wrap_async") or options.get("persist_files"))
        if is_plain and options.get("module_name") and options.get("module_args") is not None:
            lenient = {"_ansible_ignore_unknown_opts": True} if options.get("ignore_unknown_opts") else {}
            result = run(self._task, options["module_name"], {**options["module_args"], **lenient})
            if result is not None:
                return result
        return usual(self, *args, **options)

    ActionBase._execute_module = execute_module


def plain_result(result: dict[str, Any]) -> dict[str, Any]:
    """From 2.19 on, warnings and errors are objects."""

    def text(message: Any) -> Any:
        return getattr(getattr(message, "event", None), "msg", message)

    def notice(message: Any) -> Any:
        """In the form that a module sends."""
        if not hasattr(message, "event"):
            return message
        by = message.deprecator and {"resolved_name": message.deprecator.resolved_name, "type": message.deprecator.type}
        return {"event": {"msg": text(message)}, "version": message.version, "date": message.date, "deprecator": by}

    for key, plain in (("warnings", text), ("deprecations", notice)):
        if key in result:
            result[key] = [plain(message) for message in result[key] or []]
    if event := getattr(result.get("exception"), "event", None):
        result["exception"] = event.formatted_traceback or event.msg
    return result


def place_playbook(playbook: Any, path: str) -> None:
    playbook._file_name, playbook._basedir = path, os.path.dirname(path)


def place_play(play: Any, path: str) -> None:
    play.get_path = lambda: path


def set_resolved_action(task: Any, name: str) -> None:
    setattr(task, "_resolved_action" if MARKS_TRUST else "resolved_action", name)


class Result:
    """What callbacks know as a task result, under the names of every line of ansible-core."""

    warnings = deprecations = ()
    exception = None

    def __init__(self, host: Any, task: Any, status: str, result: dict[str, Any], label: Any, shown: bool) -> None:
        self.given = (host, task, status, result, label, shown)
        self.host = self._host = host
        self.task = self._task = task
        self.task_name = task.get_name()
        self.task_fields = self._task_fields = {"name": task.name, "action": task.action, "args": task.args}
        self.result = self._result = {key: value for key, value in result.items() if key not in ("failed", "skipped")}
        self.result["_ansible_no_log"] = "censored" in result
        self.result |= {"_ansible_item_label": label} if label is not None else {}
        self.result |= {"_ansible_verbose_always": True} if shown else {}
        self.status = status

    def copy(self) -> Result:
        """Callbacks change the results that they get."""
        return Result(*self.given)

    clean_copy = copy

    def is_changed(self) -> bool:
        return bool(self.given[3].get("changed"))

    def is_failed(self) -> bool:
        return self.status == "failed"

    def is_skipped(self) -> bool:
        return self.status == "skipped"

    def is_unreachable(self) -> bool:
        return self.status == "unreachable"
