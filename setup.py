"""The part of the build that pyproject.toml cannot say: the private layout, and the C modules."""

from pathlib import Path
from tempfile import TemporaryDirectory

from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError

# Users have modules with these names too, so an installation keeps them out of the top level.
DAEMON_PACKAGES = ["protocol", "storage", "broker"]
PRIVATE = "cordwood._daemon"
# Each is used where the compiler knows it. The first two take a third off the loops over records.
TUNING_FLAGS = [
    "--param=max-inline-insns-single=2000",  # or GCC makes a call for each record
    "-Wa,-mbranches-within-32B-boundaries",  # many Intel processors stall on any other branch
    "-fno-plt",  # spares each call into Python a jump, which is slow while the processor is cold
]


class TunedBuild(build_ext):
    def build_extensions(self) -> None:
        flags = [flag for flag in TUNING_FLAGS if self._accepts(flag)]
        for extension in self.extensions:
            extension.extra_compile_args += flags
        super().build_extensions()

    def _accepts(self, flag: str) -> bool:
        with TemporaryDirectory() as folder:
            probe = Path(folder, "probe.c")
            probe.write_text("int probe;\n")
            try:
                self.compiler.compile([str(probe)], folder, extra_postargs=["-Werror", flag])
            except CCompilerError:
                return False
        return True


def packages_under(*roots: str) -> list[str]:
    return find_packages(include=[*roots, *(f"{root}.*" for root in roots)])


def compiled(name: str) -> Extension:
    source = Extension(name, [f"{name.replace('.', '/')}.pyx"], extra_compile_args=["-O3", "-g0"])
    # Translated under the name that it is imported by, and installed under the private one.
    (extension,) = cythonize([source], build_dir="build/cython", force=True)
    extension.name = f"{PRIVATE}.{extension.name}"
    extension.optional = True  # Without a C compiler, a Python version does its work.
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
    cmdclass={"build_ext": TunedBuild},
)
