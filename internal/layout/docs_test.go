package layout

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/troupe-go/troupe/internal/assert"
)

var (
	tree = os.DirFS("../..")

	fence    = regexp.MustCompile("(?ms)^```.*?^```")
	code     = regexp.MustCompile("`[^`\n]*`")
	link     = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading  = regexp.MustCompile(`(?m)^#+ (.*)`)
	notInID  = regexp.MustCompile(`[^\pL\pN _-]`)
	named    = regexp.MustCompile(`\b(?:Test|Fuzz|Benchmark)[A-Z]\w*`)
	declared = regexp.MustCompile(`(?m)^func (\w+)\(`)
)

func pages() []string { return append(assert.Must(fs.Glob(tree, "docs/*.md")), "README.md") }

// prose returns a page without its blocks of code.
func prose(page string) string {
	return fence.ReplaceAllString(string(assert.Must(fs.ReadFile(tree, page))), "")
}

// anchors returns the IDs that GitHub gives to a page's headings.
func anchors(page string) (ids []string) {
	for _, m := range heading.FindAllStringSubmatch(prose(page), -1) {
		ids = append(ids, strings.ReplaceAll(notInID.ReplaceAllString(strings.ToLower(strings.TrimSpace(m[1])), ""), " ", "-"))
	}
	return ids
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	t.Parallel()
	for _, page := range pages() {
		for _, m := range link.FindAllStringSubmatch(code.ReplaceAllString(prose(page), ""), -1) {
			file, anchor, _ := strings.Cut(m[1], "#")
			if strings.Contains(file, "://") {
				continue
			}
			target := page
			if file != "" {
				target = path.Join(path.Dir(page), file)
			}
			if _, err := fs.Stat(tree, target); err != nil {
				t.Errorf("%s links to %s: %v", page, m[1], err)
			} else if anchor != "" && !slices.Contains(anchors(target), anchor) {
				t.Errorf("%s links to %s, but that page has only %q", page, m[1], anchors(target))
			}
		}
	}
}

func TestReadmeListsEveryPage(t *testing.T) {
	t.Parallel()
	readme := prose("README.md")
	for _, page := range pages() {
		if page != "README.md" && !strings.Contains(readme, "("+page+")") {
			t.Errorf("README.md has no link to %s", page)
		}
	}
}

func TestTestsThatTheDocsNameExist(t *testing.T) {
	t.Parallel()
	exists := map[string]bool{}
	assert.OK(t, fs.WalkDir(tree, ".", func(file string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && entry.Name() == ".git" {
			return fs.SkipDir
		}
		if err == nil && strings.HasSuffix(file, "_test.go") {
			for _, m := range declared.FindAllSubmatch(assert.Must(fs.ReadFile(tree, file)), -1) {
				exists[string(m[1])] = true
			}
		}
		return err
	}))
	assert.Says(t, prose("docs/guarantees.md"), "`Test")
	for _, page := range pages() {
		for _, name := range named.FindAllString(prose(page), -1) {
			if !exists[name] {
				t.Errorf("%s names %s, which does not exist", page, name)
			}
		}
	}
}
