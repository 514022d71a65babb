package remote

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"
	"gopkg.in/ini.v1"
)

// Open returns the store at s3://BUCKET/PREFIX, as the AWS variables and files describe it. It sends nothing.
func Open(location string) (*Store, error) {
	rest, isS3 := strings.CutPrefix(location, "s3://")
	bucket, prefix, _ := strings.Cut(rest, "/")
	if !isS3 || strings.ContainsAny(rest, "@?#:") {
		return nil, errors.New("must be s3://BUCKET or s3://BUCKET/PREFIX; the endpoint goes in AWS_ENDPOINT_URL")
	}
	if err := s3utils.CheckValidBucketName(bucket); err != nil {
		return nil, err
	}
	profile, err := configuredProfile()
	if err != nil {
		return nil, err
	}
	endpoint, region, err := endpointAndRegion(profile.config)
	if err != nil {
		return nil, err
	}
	identity, err := chooseIdentity(profile)
	if err != nil {
		return nil, err
	}
	client, err := minio.NewCore(endpoint.Host, &minio.Options{
		Creds: credentials.New(identity), Secure: endpoint.Scheme == "https", Region: region, MaxRetries: 2,
	})
	if err != nil {
		return nil, fmt.Errorf("the endpoint %s: %w", endpoint, err)
	}
	return &Store{client: client, bucket: bucket, root: path.Join("/", prefix, layoutVersion)[1:]}, nil
}

// endpointAndRegion reads the settings that the client leaves to its caller.
func endpointAndRegion(profile *ini.Section) (*url.URL, string, error) {
	region := cmp.Or(firstSet("AWS_REGION", "AWS_DEFAULT_REGION"), profile.Key("region").String())
	text := cmp.Or(firstSet("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"), profile.Key("endpoint_url").String())
	if text == "" {
		return &url.URL{Scheme: "https", Host: "s3.amazonaws.com"}, region, nil
	}
	endpoint, err := url.Parse(strings.TrimSuffix(text, "/"))
	if err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" || endpoint.Host == "" || endpoint.Path != "" || endpoint.User != nil {
		return nil, "", errors.New("AWS_ENDPOINT_URL, or the profile's endpoint_url, must be http://HOST[:PORT] or https://HOST[:PORT]")
	}
	return endpoint, cmp.Or(region, "us-east-1"), nil
}

// profile is a profile's sections in the two AWS files. Either may be empty.
type profile struct {
	name         string
	config, keys *ini.Section
	// lacksNamedFile is true if a variable names the file of keys, and it is not there yet.
	lacksNamedFile bool
}

func configuredProfile() (profile, error) {
	keys, err := awsFile("AWS_SHARED_CREDENTIALS_FILE", "credentials")
	if err != nil {
		return profile{}, err
	}
	config, err := awsFile("AWS_CONFIG_FILE", "config")
	if err != nil {
		return profile{}, err
	}
	name := cmp.Or(firstSet("AWS_PROFILE", "AWS_DEFAULT_PROFILE"), "default")
	section := name
	switch {
	case config.HasSection("profile " + name):
		section = "profile " + name
	case name != "default" && !keys.HasSection(name):
		return profile{}, fmt.Errorf("AWS_PROFILE: there is no profile %q", name)
	}
	named := firstSet("AWS_SHARED_CREDENTIALS_FILE")
	_, err = os.Stat(named)
	return profile{name, config.Section(section), keys.Section(name), named != "" && err != nil}, nil
}

func awsFile(variable, name string) (*ini.File, error) {
	file := os.Getenv(variable)
	if home, err := os.UserHomeDir(); file == "" && err == nil {
		file = filepath.Join(home, ".aws", name)
	}
	data, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	parsed, err := ini.Load(data)
	if err != nil {
		// The parser's error quotes the line, which may be a secret.
		return nil, fmt.Errorf("%s must be in UTF-8, with lines such as [default] and name = value", file)
	}
	return parsed, nil
}

func firstSet(variables ...string) string {
	for _, variable := range variables {
		if value := strings.TrimSpace(os.Getenv(variable)); value != "" {
			return value
		}
	}
	return ""
}
