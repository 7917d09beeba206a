package console_test

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
)

// The browser takes a free port, and must not call home.
const firefoxPreferences = `user_pref("marionette.port", 0);
user_pref("network.dns.disabled", true);
user_pref("network.proxy.type", 0);
`

// marionette is the remote of Firefox, whose protocol is WebDriver's commands, framed as LENGTH:JSON.
type marionette struct {
	conn   net.Conn
	frames *bufio.Reader
}

type object = map[string]any

func openInFirefox(t *testing.T, url string) *tab {
	t.Helper()
	needs(t, "firefox-esr")
	profile := t.TempDir()
	must(t, os.WriteFile(filepath.Join(profile, "user.js"), []byte(firefoxPreferences), 0o600))
	firefox := exec.Command("firefox-esr", "--headless", "--marionette", "--no-remote", "--profile", profile)
	firefox.Env = append(os.Environ(), "HOME="+profile)
	// Its helpers hold the output open, so Wait also waits until they have left the profile.
	firefox.Stderr, firefox.WaitDelay = io.Discard, patience
	must(t, firefox.Start())
	t.Cleanup(func() { _, _ = firefox.Process.Kill(), firefox.Wait() }) // Both only tell that it has ended.

	var port []byte
	for deadline := time.Now().Add(3 * patience); len(port) == 0; time.Sleep(50 * time.Millisecond) {
		var err error
		if port, err = os.ReadFile(filepath.Join(profile, "MarionetteActivePort")); time.Now().After(deadline) {
			t.Fatal("Firefox does not listen:", err)
		}
	}
	conn, err := net.Dial("tcp", "127.0.0.1:"+strings.TrimSpace(string(port)))
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	m := marionette{conn, bufio.NewReader(conn)}
	must(t, m.receive(new(object))) // Its greeting.
	for _, step := range []struct {
		command string
		params  object
	}{{"NewSession", object{}}, {"Navigate", object{"url": url}}} {
		_, err := m.call(step.command, step.params)
		must(t, err)
	}
	b := newTab(t, m)
	b.eval(watchdog)
	return b
}

func (m marionette) receive(message any) error {
	if err := m.conn.SetDeadline(time.Now().Add(3 * patience)); err != nil {
		return err
	}
	var length int64
	if _, err := fmt.Fscanf(m.frames, "%d:", &length); err != nil {
		return err
	}
	frame, err := io.ReadAll(io.LimitReader(m.frames, length))
	return errors.Join(err, json.Unmarshal(frame, message))
}

func (m marionette) call(command string, params object) (string, error) {
	request, err := json.Marshal([]any{0, 1, "WebDriver:" + command, params})
	if err != nil {
		return "", err
	}
	if _, err := fmt.Fprintf(m.conn, "%d:%s", len(request), request); err != nil {
		return "", err
	}
	var failure struct{ Error, Message string }
	var result struct{ Value string }
	if err := m.receive(&[]any{nil, nil, &failure, &result}); err != nil {
		return "", err
	}
	if failure.Error != "" {
		return "", fmt.Errorf("%s: %s", failure.Error, failure.Message)
	}
	return result.Value, nil
}

func (m marionette) evaluate(expression string) (string, error) {
	return m.call("ExecuteScript", object{"script": "return Promise.resolve(" + expression + ").then(String)", "args": []string{}})
}

func (m marionette) perform(device string, actions ...object) error {
	_, err := m.call("PerformActions", object{"actions": []object{{"type": device, "id": device, "actions": actions}}})
	return err
}

func (m marionette) clickAt(x, y int) error {
	return m.perform("pointer", object{"type": "pointerMove", "x": x, "y": y}, object{"type": "pointerDown", "button": 0}, object{"type": "pointerUp", "button": 0})
}

var webDriverKeys = strings.NewReplacer(kb.Enter, "\ue006", kb.Escape, "\ue00c", kb.Home, "\ue011")

func (m marionette) press(keys string) error {
	var actions []object
	for _, key := range webDriverKeys.Replace(keys) {
		actions = append(actions, object{"type": "keyDown", "value": string(key)}, object{"type": "keyUp", "value": string(key)})
	}
	return m.perform("key", actions...)
}
