"""The public names: each is documented in numpydoc's manner, and spells its parameters out."""

import inspect
import re
import subprocess
import sys
from functools import cached_property

import pytest

import napari_shapefit as sf


def public():
    """Every public function, class, method and property, by name."""
    for module in (sf, sf.batch):
        for name in module.__all__:
            value = getattr(module, name)
            if not inspect.ismodule(value):
                yield name, value
            for member, raw in vars(value).items() if inspect.isclass(value) else ():
                if member.startswith("_"):
                    continue
                if isinstance(raw, property | cached_property):
                    yield f"{name}.{member}", raw
                elif inspect.isfunction(raw) or isinstance(raw, classmethod | staticmethod):
                    yield f"{name}.{member}", getattr(value, member)


PUBLIC = dict(public())
FUNCTIONS = [
    name for name, value in PUBLIC.items() if inspect.isfunction(value) or inspect.ismethod(value)
]


def sections(value):
    """Under each heading of a docstring, the first line of every entry that has a description."""
    _, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(value), flags=re.MULTILINE)
    return {
        heading: re.findall(r"^(\S.*)\n {4}\S", body, re.MULTILINE)
        for heading, body in zip(parts[::2], parts[1::2], strict=True)
    }


def test_functions_methods_and_properties_are_all_examined():
    assert {"grow", "run_batch", "Template.load", "Template.ball", "Geometry.cut"} < set(FUNCTIONS)
    assert {"Fit.labels", "Geometry.ndim", "Settings"} < set(PUBLIC)


@pytest.mark.parametrize("name", PUBLIC)
def test_a_docstring_opens_with_a_summary_of_one_line(name):
    assert re.match(r"[A-Z].*\.(\n\n|$)", PUBLIC[name].__doc__ or "")


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_parameters_and_the_result_are_spelt_out_and_described(name):
    signature, found = inspect.signature(PUBLIC[name]), sections(PUBLIC[name])
    parameters = [p for p in signature.parameters.values() if p.name != "self"]
    assert not [p for p in parameters if p.kind in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    entries = found.get("Parameters", [])
    described = [each for entry in entries for each in entry.partition(" : ")[0].split(", ")]
    assert sorted(described) == sorted(p.name for p in parameters)
    assert all(" : " in entry or ", " in entry for entry in entries)  # only a group has no type
    if signature.return_annotation is not None:
        lazy = re.search("Iterator|Generator", str(signature.return_annotation))
        assert found.get("Yields" if lazy else "Returns")


@pytest.mark.parametrize("name", ["grow", "deform", "learn"])
def test_a_function_and_its_steps_take_the_same_parameters(name):
    whole, steps = (inspect.signature(getattr(sf, name + end)) for end in ("", "_steps"))
    assert list(whole.parameters.values()) == list(steps.parameters.values())


def test_importing_and_asking_for_help_load_no_numerical_library():
    script = """
import sys, napari_shapefit as sf
from napari_shapefit import cli
cli.run(["--help"])
print(sorted({"numpy", "numba", "scipy"} & set(sys.modules)), sf.io.Segment("liver").name)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("[] liver\n")
