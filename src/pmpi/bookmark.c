// Loaded as a bookmark in the loader's list; see base/bookmark.hpp. C wants one declaration.
typedef int gpurun_bookmark;
