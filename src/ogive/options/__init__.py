"""The options of `ogive.fit` and `ogive fit`. Nothing here imports a numerical library."""

from ogive.options.declaration import Option, Task
from ogive.options.table import OPTIONS, TASKS, Options, ReadingOptions
