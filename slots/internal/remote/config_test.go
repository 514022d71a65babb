package remote

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

// isolate leaves no AWS setting but a home with these files. Open sends nothing, and no role is ever asked for.
func isolate(t *testing.T, files map[string]string, variables ...string) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	home := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(home, ".aws"), 0o700))
	for name, text := range files {
		require.NoError(t, os.WriteFile(filepath.Join(home, ".aws", name), []byte(text), 0o600))
	}
	for _, variable := range append(variables, "HOME="+home, "AWS_EC2_METADATA_DISABLED=true") {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}

var awsFiles = map[string]string{
	"config": "\ufeff[default]\r\nendpoint_url = http://127.0.0.1:1/\r\n\r\n" +
		"[profile work]\r\nregion=eu-west-1\r\nendpoint_url=https://127.0.0.1:2\r\ns3 =\r\n  addressing_style = path\r\n",
	"credentials": "\ufeff[default]\r\naws_access_key_id = home\r\naws_secret_access_key = s\r\n[work]\naws_access_key_id=work\naws_secret_access_key=s",
}

func TestSettingsComeFromVariablesAndThenFiles(t *testing.T) {
	for variables, want := range map[string]string{
		"":                 "http://127.0.0.1:1 us-east-1 home",
		"AWS_PROFILE=work": "https://127.0.0.1:2 eu-west-1 work",
		"AWS_PROFILE=work AWS_ENDPOINT_URL=http://127.0.0.1:3 AWS_DEFAULT_REGION=a AWS_ACCESS_KEY_ID=k AWS_SECRET_ACCESS_KEY=s": "http://127.0.0.1:3 a k",
		"AWS_ENDPOINT_URL=http://127.0.0.1:3 AWS_ENDPOINT_URL_S3=http://127.0.0.1:4 AWS_DEFAULT_REGION=a AWS_REGION=b":          "http://127.0.0.1:4 b home",
	} {
		t.Run(variables, func(t *testing.T) {
			isolate(t, awsFiles, strings.Fields(variables)...)
			store, err := Open("s3://bucket")
			require.NoError(t, err)
			profile, _ := configuredProfile()
			_, region, _ := endpointAndRegion(profile.config)
			keys, _ := store.client.GetCreds()
			require.Equal(t, want, store.client.EndpointURL().String()+" "+region+" "+keys.AccessKeyID)
		})
	}
}

func TestPrefixesAreTakenAsTyped(t *testing.T) {
	isolate(t, awsFiles)
	for location, root := range map[string]string{"s3://bucket": "v1", "s3://bucket/": "v1", "s3://bucket/a b/é/": "a b/é/v1"} {
		store, err := Open(location)
		require.NoError(t, err)
		require.Equal(t, root, store.root)
	}
}

func TestBadSettingsNameTheirCause(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("[default]\naws_secret_access_key = hunter2\n")
	require.NoError(t, err)
	for _, c := range []struct{ location, variable, credentials, want string }{
		{location: "bucket/prefix", want: "must be s3://"},
		{location: "s3://key:hunter2@bucket", want: "must be s3://"},
		{location: "s3://127.0.0.1:9000/bucket", want: "AWS_ENDPOINT_URL"},
		{location: "s3://", want: "Bucket name"},
		{location: "s3://bucket", variable: "AWS_ENDPOINT_URL=127.0.0.1:1", want: "http://HOST"},
		{location: "s3://bucket", variable: "AWS_ENDPOINT_URL=http://key:hunter2@127.0.0.1:1", want: "http://HOST"},
		{location: "s3://bucket", variable: "AWS_PROFILE=absent", want: `no profile "absent"`},
		{location: "s3://bucket", credentials: utf16, want: "credentials must be in UTF-8"},
		{location: "s3://bucket", credentials: "hunter2", want: "credentials must be in UTF-8"},
	} {
		isolate(t, map[string]string{"config": awsFiles["config"], "credentials": c.credentials}, strings.Fields(c.variable)...)
		_, err := Open(c.location)
		require.ErrorContains(t, err, c.want)
		require.NotContains(t, err.Error(), "hunter2")
	}

	isolate(t, map[string]string{"config": awsFiles["config"]})
	store, err := Open("s3://bucket")
	require.NoError(t, err)
	require.ErrorContains(t, store.Probe(t.Context()), "no credentials")
}
