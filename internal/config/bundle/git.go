package bundle

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

const dirtySuffix = "-dirty"

// revision is the commit that a folder has checked out.
type revision struct {
	commit string
	date   Date
	// dirty says that some of the bundle's files differ from the commit.
	dirty bool
}

// revisionOf returns the zero value for a folder outside git.
func revisionOf(ctx context.Context, folder string, files map[string]*gathered) (r revision, err error) {
	top := folder
	for !exists(filepath.Join(top, ".git")) {
		if top == "/" {
			return r, nil
		}
		top = filepath.Dir(top)
	}
	git := func(args ...string) string {
		out, failure := exec.CommandContext(ctx, "git", append([]string{"-C", top, "--no-optional-locks"}, args...)...).Output()
		if failure != nil && err == nil {
			err = fmt.Errorf("`git %s` failed in %s: %w", args[0], top, failure)
		}
		return string(out)
	}
	head := git("log", "-1", "--no-show-signature", "--format=%H %ct") + git("rev-list", "--count", "HEAD")
	changes := git("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignored")
	if err != nil {
		return r, err
	}
	var seconds int64
	if _, err := fmt.Sscan(head, &r.commit, &seconds, &r.date.Commits); err != nil {
		return revision{}, fmt.Errorf("cannot read what git says of %s: %w", top, err)
	}
	r.date.Time = time.Unix(seconds, 0)
	for change := range strings.SplitSeq(strings.TrimSuffix(changes, "\x00"), "\x00") {
		if len(change) > 3 {
			path := filepath.Join(top, change[3:])
			wasDeleted := strings.Contains(change[:2], "D")
			r.dirty = r.dirty || files[path] != nil || wasDeleted && files[filepath.Dir(path)] != nil
		}
	}
	return r, nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
