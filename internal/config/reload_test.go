package config

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"
)

// watch follows a config. Its result polls that many times, and tells whether a token may write every key.
func watch(t *testing.T, path string) (unlimitedAfter func(polls int, token string) bool) {
	c, err := Load(path, nil)
	must(t, err)
	l, err := Open(&c)
	must(t, err)
	l.Attach(slog.New(slog.DiscardHandler), func(*Config) {})
	poll := l.Watcher(path, nil)
	return func(polls int, token string) bool {
		for range polls {
			poll()
			l.PollFiles()
		}
		caller, known := l.Tokens.ByToken(token)
		return known && caller.Unlimited()
	}
}

func TestOnlyContentThatHasStoodIsApplied(t *testing.T) {
	tokenFile := save(t, filepath.Join(t.TempDir(), "token"), rootToken)
	path := save(t, filepath.Join(t.TempDir(), "c.yaml"), tokenList(appToken, "{token_file: "+tokenFile+"}"))
	unlimitedAfter := watch(t, path)
	for _, c := range [][3]string{{tokenFile, webToken, rootToken}, {path, tokenList(), appToken}} {
		unlimitedAfter(settlePolls+1, "")
		save(t, c[0], "half")
		equal(t, "while half is written", unlimitedAfter(settlePolls, c[2]), true)
		save(t, c[0], c[1])
		equal(t, "before the whole has stood", unlimitedAfter(settlePolls, c[2]), true)
		equal(t, "after it", unlimitedAfter(1, c[2]), false)
	}
}

func TestANewFileIsWholeOnlyIfItTookTheOldOnesPlaceAsItIs(t *testing.T) {
	path, wider := save(t, filepath.Join(t.TempDir(), "c.yaml"), tokenList(rootToken)), tokenList(rootToken, appToken)
	unlimitedAfter := watch(t, path)
	must(t, os.Rename(path, path+".old"))
	unlimitedAfter(1, "")
	save(t, path, wider)
	equal(t, "where there was none", unlimitedAfter(2*settlePolls, appToken), false)

	must(t, os.Rename(save(t, path+".new", "auth:"), path))
	unlimitedAfter(1, "")
	save(t, path, wider)
	equal(t, "if it has grown since", unlimitedAfter(2*settlePolls, appToken), false)

	must(t, os.Rename(save(t, path+".new", wider), path))
	equal(t, "by rename", unlimitedAfter(2*settlePolls, appToken), true)
}
