package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
)

// recipe returns the code block of that name.
func (s *shell) recipe(name string) string {
	page := testkit.Value(os.ReadFile("../../docs/recipes.md"))
	block := regexp.MustCompile("(?s)```\\w+ " + regexp.QuoteMeta(name) + "\n(.*?)```").FindSubmatch(page)
	if block == nil {
		s.Fatalf("docs/recipes.md has no %s", name)
	}
	return string(block[1])
}

// install makes a recipe a program in the shell's directory.
func (s *shell) install(name string) {
	if program, isGo := strings.CutSuffix(name, ".go"); isGo {
		s.write(name, s.recipe(name))
		if said, err := exec.Command("go", "build", "-o", filepath.Join(s.dir, program), filepath.Join(s.dir, name)).CombinedOutput(); err != nil {
			s.Fatalf("%s: %v\n%s", name, err, said)
		}
	} else {
		s.script(name, s.recipe(name))
	}
}

// script has another process write the file. One that this process had open while
// a parallel test forked could not be run.
func (s *shell) script(name, content string) {
	s.write(name+".txt", content)
	s.says("cp "+name+".txt "+name, 0)
}

func TestRecipeCronJob(t *testing.T) {
	t.Parallel()
	sh := newShell(t, testcluster.Start(t, 1).URL(0))
	sh.install("once-a-day.sh")
	sh.says(`./once-a-day.sh job sh -c 'exit 9'`, 9)

	first := sh.start(`./once-a-day.sh job sh -c 'echo running; read line'`)
	first.awaitOutput("running")
	sh.prints(`./once-a-day.sh job echo overlapping`, "")
	testkit.Value(io.WriteString(first.stdin, "\n"))
	first.exits(0)
	sh.prints(`./once-a-day.sh job echo late`, "")
	sh.prints(`latchkey put cron/job 2001-01-01 >/dev/null; ./once-a-day.sh job echo next day`, "next day\n")
}

// Cron runs a line with /bin/sh, in an environment that has only its own few
// variables and those of the crontab. The shell's directory stands for /usr/local/bin.
func TestRecipeCrontab(t *testing.T) {
	t.Parallel()
	node := testcluster.Start(t, 1).URL(0)
	sh := newShell(t, node)
	sh.install("once-a-day.sh")
	sh.script("backup.sh", "echo backed up")
	sh.says(`ln -s "$(command -v latchkey)" .`, 0)

	crontab := strings.ReplaceAll(sh.recipe("crontab"), "/usr/local/bin", sh.dir)
	crontab = regexp.MustCompile(`127\.0\.0\.1:\d+`).ReplaceAllString(crontab, node)
	lines := strings.Split(strings.TrimSpace(crontab), "\n")
	variables, entry := lines[:len(lines)-1], lines[len(lines)-1]
	cron := "env -i HOME=/ LOGNAME=root SHELL=/bin/sh PATH=/usr/bin:/bin " + strings.Join(variables, " ") +
		" /bin/sh -c '" + strings.SplitN(entry, " ", 6)[5] + "' </dev/null"
	sh.prints(cron, "backed up\n")
	sh.prints(cron, "")
	testkit.Value(sh.client.Get(t.Context(), "cron/backup"))
}

func TestRecipeLeaderElection(t *testing.T) {
	t.Parallel()
	sh := newShell(t, testcluster.Start(t, 1).URL(0))
	sh.install("leader.go")
	var candidates []*process
	for i, name := range []string{"a", "b", "c"} {
		candidates = append(candidates, sh.start("./leader "+name))
		sh.awaitWaiters("scheduler", i)
	}
	for i, end := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL, syscall.SIGTERM} {
		name := "abc"[i : i+1]
		candidates[i].awaitOutput(name + " leads")
		sh.prints(`latchkey get scheduler`, name)
		candidates[i].signal(end)
	}
	candidates[2].exits(0)
	sh.says(`latchkey get scheduler`, 3)
}

func TestRecipeDeployLock(t *testing.T) {
	t.Parallel()
	sh := newShell(t, testcluster.Start(t, 1).URL(0))
	sh.install("deploy.sh")
	sh.script("roll-out", "#!/bin/sh\necho begin $1 >>log; read line; echo end $1 >>log\n")
	var deploys []*process
	for i, version := range []string{"v1", "v2", "v3"} {
		deploys = append(deploys, sh.start("./deploy.sh "+version))
		sh.awaitWaiters("deploy/production", i)
	}
	for _, deploy := range deploys {
		testkit.Value(io.WriteString(deploy.stdin, "\n"))
		deploy.exits(0)
	}
	sh.prints(`cat log; latchkey get deploy/production/version`, "begin v1\nend v1\nbegin v2\nend v2\nbegin v3\nend v3\nv3")
}

func TestRecipeReloadingConfig(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, 3)
	sh := newShell(t, cluster.Endpoints()...)
	sh.install("reload.go")
	sh.says(`latchkey put config/level info`, 0)
	program := sh.start("./reload")
	program.awaitOutput("map[level:info]\n")
	cluster.Stop(0)
	testkit.Value(sh.client.Txn(t.Context(), client.Txn{Then: []client.Op{client.OpDelete("config/level"), client.OpPut("config/port", []byte("80"))}}))
	program.awaitOutput("map[level:info]\nmap[port:80]\n")
}

func TestRecipeServiceRegistry(t *testing.T) {
	t.Parallel()
	sh := newShell(t, testcluster.Start(t, 1).URL(0))
	sh.install("register.sh")
	sh.install("instances.sh")
	var instances []*process
	for _, address := range []string{"a:80", "b:80"} {
		instances = append(instances, sh.start(`./register.sh web `+address+` sh -c 'echo serving; read line'`))
		instances[len(instances)-1].awaitOutput("serving")
	}
	sh.prints(`./instances.sh web`, "a:80\nb:80\n")
	instances[0].signal(syscall.SIGTERM)
	instances[0].exits(143)
	sh.prints(`./instances.sh web`, "b:80\n")

	watch := sh.start(`latchkey watch --prefix --initial services/web/`)
	watch.awaitOutput("put\tservices/web/b:80")
	instances[1].signal(syscall.SIGKILL)
	watch.awaitOutput("delete\tservices/web/b:80")
}

func TestRecipeWorkQueue(t *testing.T) {
	t.Parallel()
	sh := newShell(t, testcluster.Start(t, 1).URL(0))
	sh.install("enqueue.sh")
	sh.install("worker.sh")
	sh.script("work", "#!/bin/sh\necho \"$1\" >>done\n")
	sh.says(`for job in first 'a b' -c 4 5 6; do ./enqueue.sh mail "$job" || exit; done`, 0)

	// This worker dies amid the first job, with the wrapper that holds its lock.
	doomed := sh.start(`./worker.sh mail sh -c 'echo "took $0"; read line'`)
	doomed.awaitOutput("took first")
	doomed.signal(syscall.SIGKILL)
	_, wrapper, _ := strings.Cut(testkit.Value(sh.client.InspectLock(t.Context(), "queues/mail/jobs/000000000001")).Holder.Owner, ":")
	sh.says("kill -KILL "+wrapper, 0)

	workers := []*process{sh.start(`./worker.sh mail ./work`), sh.start(`./worker.sh mail ./work`)}
	eventually(t, "the queue is empty", func() bool {
		for _, err := range sh.client.List(t.Context(), "queues/mail/jobs/") {
			if err != nil {
				t.Log(err)
			}
			return false
		}
		return true
	})
	for _, worker := range workers {
		worker.signal(syscall.SIGTERM)
	}
	sh.prints(`LC_ALL=C sort done`, "-c\n4\n5\n6\na b\nfirst\n")
}

func TestRecipePython(t *testing.T) {
	if _, err := exec.LookPath("python3"); err != nil {
		t.Skip("it needs python3")
	}
	t.Parallel()
	cluster := testcluster.Start(t, 1)
	sh := newShell(t, cluster.URL(0))
	for _, name := range []string{"latchkey.py", "count.py", "follow.py"} {
		sh.write(name, sh.recipe(name))
	}
	sh.says(`latchkey put report/title 'Größe 1'`, 0)
	follower := sh.start(`python3 follow.py`)
	follower.awaitOutput("put report/title Größe 1\n")

	holder := sh.start(`python3 -c 'import latchkey
with latchkey.lock("report", ttl=3): print("held", flush=True); input()'`)
	holder.awaitOutput("held")
	counter := sh.start(`python3 count.py`)
	sh.awaitWaiters("report", 1)
	least := time.Hour
	eventually(t, "the lock is renewed", func() bool {
		left := testkit.Value(sh.client.InspectLock(t.Context(), "report")).Holder.TTLLeft
		least = min(least, left)
		return left > least
	})
	testkit.Value(io.WriteString(holder.stdin, "\n"))
	holder.exits(0)
	counter.exits(0)
	follower.awaitOutput("put report/runs 1\n")

	for _, lose := range []func(){func() { sh.says(`latchkey unlock report`, 0) }, func() { cluster.Stop(0) }} {
		worker := sh.start(`python3 -c 'import latchkey, time
with latchkey.lock("report", ttl=3): print("held", flush=True); time.sleep(600)'`)
		worker.awaitOutput("held")
		lose()
		worker.exits(1, "latchkey.LockLost")
	}
}

func TestRecipeConfigFromGit(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("it needs git")
	}
	t.Parallel()
	sh := newShell(t, testcluster.Start(t, 1).URL(0))
	sh.install("sync-config.sh")
	const commit = ` && git add -A && git -c user.name=a -c user.email=a@example.com commit -qm change`
	sh.says(`git init -q repo && cd repo && mkdir -p config/db && printf info >config/level && printf 5432 >config/db/port`+commit, 0)
	sh.says(`./sync-config.sh repo true`, 0, "2 created")
	sh.says(`cd repo && rm config/level && printf 1 >config/db/port && printf on >config/cache`+commit, 0)
	sh.says(`./sync-config.sh repo sh -c 'latchkey list config/; false'`, 1, "config/cache\ton\nconfig/db/port\t1\n")
	sh.prints(`latchkey list config/`, "config/db/port\t5432\nconfig/level\tinfo\n")
	sh.says(`test "$(latchkey get config-sync)" = "$(git -C repo rev-parse HEAD~)"`, 0)
}

// awaitTurns waits until a lock has so many holders and waiters.
func (s *shell) awaitTurns(lock string, holders, waiters int) {
	eventually(s.T, fmt.Sprintf("%s has %d holders and %d waiters", lock, holders, waiters), func() bool {
		info, _ := s.client.InspectLock(s.Context(), lock)
		return len(info.Holders) == holders && len(info.Waiters) == waiters
	})
}

const untilTold = ` sh -c 'echo running; read line'`

func TestRecipeAtMostThreeWorkers(t *testing.T) {
	t.Parallel()
	sh := newShell(t, testcluster.Start(t, 1).URL(0))
	sh.install("throttled.sh")
	first := sh.start("./throttled.sh" + untilTold)
	first.awaitOutput("running")
	for range 2 {
		sh.start("./throttled.sh" + untilTold).awaitOutput("running")
	}
	fourth := sh.start("./throttled.sh echo fourth")
	sh.awaitTurns("workers", 3, 1)
	sh.prints(`latchkey locks | grep -c '^workers.*1 waiting$'`, "3\n")
	sh.says(`latchkey lock --limit 4 workers -- true`, 1, "another limit")
	testkit.Value(io.WriteString(first.stdin, "\n"))
	fourth.awaitOutput("fourth")
	fourth.exits(0)
	sh.says(`latchkey unlock workers --holder 1`, 4, "nothing was changed")
	sh.prints(`latchkey unlock workers | grep -c Took; latchkey locks`, "2\n")
}

func TestRecipeReadersAndAWriter(t *testing.T) {
	t.Parallel()
	sh := newShell(t, testcluster.Start(t, 1).URL(0))
	sh.install("report.sh")
	sh.install("migrate.sh")
	reader := sh.start("./report.sh" + untilTold)
	reader.awaitOutput("running")
	sh.prints("./report.sh echo beside", "beside\n")
	writer := sh.start("./migrate.sh" + untilTold)
	sh.awaitTurns("schema", 1, 1)
	late := sh.start("./report.sh echo late")
	sh.awaitTurns("schema", 1, 2)
	testkit.Value(io.WriteString(reader.stdin, "\n"))
	writer.awaitOutput("running")
	sh.awaitTurns("schema", 1, 1)
	testkit.Value(io.WriteString(writer.stdin, "\n"))
	late.awaitOutput("late")
}
