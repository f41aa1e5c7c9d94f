package store

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
)

const (
	defaultShare  = 30      // percent
	assumedMemory = 8 << 30 // where the system does not say
)

// DefaultMemory returns the limit of a store that is given none.
var DefaultMemory = sync.OnceValue(func() int64 {
	return max(allowedMemory(os.DirFS("/"), machineMemory())/100*defaultShare, 1)
})

// allowedMemory returns the least of limit and the limits of this process's cgroups and their
// ancestors. A container may see its own group as the root, so levels that are missing are skipped.
func allowedMemory(root fs.FS, limit int64) int64 {
	groups, _ := fs.ReadFile(root, "proc/self/cgroup")
	for line := range strings.Lines(string(groups)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 {
			continue
		}
		mount, name := "sys/fs/cgroup", "memory.max"
		if slices.Contains(strings.Split(fields[1], ","), "memory") {
			mount, name = "sys/fs/cgroup/memory", "memory.limit_in_bytes"
		} else if fields[1] != "" {
			continue
		}
		for group := path.Clean("/" + fields[2]); ; group = path.Dir(group) {
			text, _ := fs.ReadFile(root, path.Join(mount, group, name))
			if n, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil && n > 0 {
				limit = min(limit, n)
			}
			if group == "/" {
				break
			}
		}
	}
	return limit
}
