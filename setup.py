"""The part of the build that pyproject.toml cannot say: the private layout, and the C modules."""

from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup

# Users have modules with these names too, so an installation keeps them out of the top level.
DAEMON_PACKAGES = ["protocol", "storage", "broker"]
PRIVATE = "cordwood._daemon"


def packages_under(*roots: str) -> list[str]:
    return find_packages(include=[*roots, *(f"{root}.*" for root in roots)])


def compiled(name: str) -> Extension:
    source = Extension(name, [f"{name.replace('.', '/')}.pyx"], extra_compile_args=["-O3", "-g0"])
    # Translated under the name that it is imported by, and installed under the private one.
    (extension,) = cythonize([source], build_dir="build/cython", force=True)
    extension.name = f"{PRIVATE}.{extension.name}"
    extension.optional = True  # Without a C compiler, a Python twin does its work.
    return extension


setup(
    packages=[
        *packages_under("cordwood"),
        *(f"{PRIVATE}.{name}" for name in packages_under(*DAEMON_PACKAGES)),
    ],
    package_dir={"cordwood": "cordwood", **{f"{PRIVATE}.{name}": name for name in DAEMON_PACKAGES}},
    include_package_data=False,
    package_data={"": ["**/*"]},
    exclude_package_data={"": ["*.pyc", "*.pyx", "*.c", "*.so", "*ruff.toml"]},
    ext_modules=[compiled("protocol.records._kernel"), compiled("protocol.codec._native")],
)
