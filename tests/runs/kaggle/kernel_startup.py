"""An IPython startup file that makes the executed exports of a test session share one Numba cache.

Numba keys a cache entry by the source file's directory and, in version 0.61, by its modification time. An export
unpacks its library to a new temporary directory, so it never hits. This keys entries by the file's content instead.
Imports are unaffected: an export still needs its own copy of every module, and compiles any file that differs.
"""


def _share_numba_cache():
    import hashlib
    import os
    from pathlib import Path

    from numba.core import caching

    class ContentLocator(caching._CacheLocator):
        def __init__(self, function, source_path):
            self._py_file = source_path
            self.content_hash = hashlib.sha256(Path(source_path).read_bytes()).hexdigest()
            self.line_number = function.__code__.co_firstlineno

        @classmethod
        def from_function(cls, function, source_path):
            # Other kernels, such as those of `kit run`, keep the cache beside the kit's source.
            is_unpacked = any((directory / "sources.txt").is_file() for directory in Path(source_path).parents)
            return cls(function, source_path) if is_unpacked else None

        def get_cache_path(self):
            return str(Path(os.environ["IPYTHONDIR"], "numba", self.content_hash))

        def get_source_stamp(self):
            return self.content_hash

        def get_disambiguator(self):
            return str(self.line_number)

    caching.CacheImpl._locator_classes.insert(0, ContentLocator)


_share_numba_cache()
del _share_numba_cache  # the kernel's namespace must be as empty as Kaggle's
