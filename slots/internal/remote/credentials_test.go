package remote

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/slots/internal/disk"
)

// mockAWS is a store without objects, and a container's role.
type mockAWS struct {
	// slowDowns is how many requests the store has yet to throttle.
	slowDowns, storeRequests, roleRequests atomic.Int64
	roleFails                              bool
	variables                              []string
}

func newMockAWS(t *testing.T) *mockAWS {
	m := &mockAWS{}
	web := httptest.NewServer(m)
	t.Cleanup(web.Close)
	m.variables = []string{"AWS_ENDPOINT_URL=" + web.URL, "AWS_CONTAINER_CREDENTIALS_FULL_URI=" + web.URL + "/role"}
	return m
}

func (m *mockAWS) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	refuse := func(status int, code string) {
		w.WriteHeader(status)
		_, _ = fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%[1]s</Message></Error>", code)
	}
	if r.URL.Path == "/role" {
		if m.roleRequests.Add(1); m.roleFails {
			w.WriteHeader(http.StatusForbidden)
		}
		_, _ = io.WriteString(w, `{"AccessKeyId": "role", "SecretAccessKey": "s", "Expiration": "2999-01-01T00:00:00Z"}`)
		return
	}
	m.storeRequests.Add(1)
	_, _ = io.Copy(io.Discard, r.Body)
	if m.slowDowns.Add(-1) >= 0 {
		refuse(http.StatusServiceUnavailable, "SlowDown")
	} else if r.Method == http.MethodGet {
		refuse(http.StatusNotFound, "NoSuchKey")
	} else if r.Method == http.MethodDelete {
		w.WriteHeader(http.StatusNoContent)
	}
}

func TestBrokenCredentialsAreReportedAndNoOthersAreTried(t *testing.T) {
	const keys = "aws_access_key_id = home\naws_secret_access_key = hunter2\n"
	for name, c := range map[string]struct{ variables, config, credentials, want string }{
		"half a pair of variables": {variables: "AWS_SECRET_ACCESS_KEY=hunter2", want: "must both be set"},
		"half a pair in a file":    {credentials: "[default]\naws_secret_access_key = hunter2", want: `profile "default": profile has partial`},
		"a process that fails":     {config: "[default]\ncredential_process = false now", want: `profile "default": exit status 1`},
		"a process without keys":   {config: "[default]\ncredential_process = echo {}", want: "no keys"},
		"a role to assume":         {variables: "AWS_PROFILE=work", config: "[profile work]\nrole_arn = r\nsource_profile = default", want: "role_arn"},
		"a role beside keys":       {config: "[default]\nrole_arn = r", credentials: "[default]\n" + keys, want: "role_arn"},
		"a role without a token":   {variables: "AWS_ROLE_ARN=r", want: "AWS_WEB_IDENTITY_TOKEN_FILE"},
		"a file that is missing":   {variables: "AWS_SHARED_CREDENTIALS_FILE=" + filepath.Join(t.TempDir(), "absent"), want: `profile "default"`},
		"a profile that is absent": {variables: "AWS_DEFAULT_PROFILE=absent", credentials: "[default]\n" + keys, want: `no profile "absent"`},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMockAWS(t)
			isolate(t, map[string]string{"config": c.config, "credentials": c.credentials}, append(strings.Fields(c.variables), m.variables...)...)
			store, err := Open("s3://bucket")
			if err == nil {
				require.ErrorContains(t, store.Put(t.Context(), disk.Name{}, []byte("prompt")), c.want)
				err = store.Probe(t.Context())
			}
			require.ErrorContains(t, err, c.want)
			require.NotContains(t, err.Error(), "hunter2")
			require.Zero(t, m.roleRequests.Load()+m.storeRequests.Load())
		})
	}
}

func TestARoleServesIfNothingElseIsSetUp(t *testing.T) {
	for _, fails := range []bool{false, true} {
		m := newMockAWS(t)
		m.roleFails = fails
		isolate(t, map[string]string{"config": "[default]\nregion = a"}, m.variables...)
		store, err := Open("s3://bucket")
		require.NoError(t, err)
		if err = store.Probe(t.Context()); fails {
			require.ErrorContains(t, err, "container's role: 403")
		} else {
			require.NoError(t, err)
		}
	}
}

func TestSlowDownIsRetried(t *testing.T) {
	m := newMockAWS(t)
	isolate(t, nil, m.variables...)
	store, err := Open("s3://bucket")
	require.NoError(t, err)
	m.slowDowns.Store(2)
	require.NoError(t, store.Probe(t.Context()))
	m.slowDowns.Store(4)
	require.NoError(t, store.Put(t.Context(), disk.Name{}, []byte("prompt")))
	require.EqualValues(t, 8, m.storeRequests.Load())
	m.slowDowns.Store(4)
	_, err = store.readStart(t.Context(), "item")
	require.NoError(t, err)
	m.slowDowns.Store(4)
	require.NoError(t, store.Delete(t.Context(), []disk.Name{{}}))
}
