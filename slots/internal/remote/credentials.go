package remote

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/minio/minio-go/v7/pkg/credentials"
)

const noCredentials = "no credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"

// chooseIdentity takes the first source that is set up at all. Were the next one tried when it fails,
// prompts would be read and written as someone whom the operator did not name.
func chooseIdentity(p profile) (credentials.Provider, error) {
	id, secret := firstSet("AWS_ACCESS_KEY_ID", "AWS_ACCESS_KEY"), firstSet("AWS_SECRET_ACCESS_KEY", "AWS_SECRET_KEY")
	fromProfile := &credentials.FileAWSCredentials{Profile: p.name}
	// Every request waits while a role's credentials are renewed, whatever its own deadline.
	fromRole := &credentials.IAM{Client: &http.Client{Timeout: Timeout}}
	switch {
	case id != "" && secret != "":
		return identity{&credentials.EnvAWS{}, "the credentials of AWS_ACCESS_KEY_ID"}, nil
	case id != "" || secret != "":
		return nil, errors.New("AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY must both be set, or neither")
	case p.hasAny("role_arn", "web_identity_token_file", "login_session"):
		return nil, fmt.Errorf("the profile %q has role_arn, web_identity_token_file or login_session, which Simmer cannot follow: "+
			"use one with credential_process = aws configure export-credentials --profile %s", p.name, p.name)
	case p.lacksNamedFile || p.hasAny("aws_access_key_id", "aws_secret_access_key", "credential_process", "sso_session", "sso_start_url", "sso_role_name", "sso_account_id"):
		return identity{fromProfile, fmt.Sprintf("the credentials of the profile %q", p.name)}, nil
	case firstSet("AWS_ROLE_ARN") != "" && firstSet("AWS_WEB_IDENTITY_TOKEN_FILE") == "":
		return nil, errors.New("AWS_ROLE_ARN needs AWS_WEB_IDENTITY_TOKEN_FILE")
	case firstSet("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI") != "":
		return identity{fromRole, "the credentials of the pod's or container's role"}, nil
	case strings.EqualFold(firstSet("AWS_EC2_METADATA_DISABLED"), "true"):
		return identity{fromProfile, noCredentials}, nil
	}
	return identity{fromRole, noCredentials + "; the instance's role"}, nil
}

func (p profile) hasAny(keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return p.config.Key(key).String() != "" || p.keys.Key(key).String() != "" })
}

// identity names its source in errors, and never lets a request go unsigned.
type identity struct {
	credentials.Provider
	source string
}

func (i identity) RetrieveWithCredContext(cc *credentials.CredContext) (credentials.Value, error) {
	keys, err := i.Provider.RetrieveWithCredContext(cc)
	if err == nil && (keys.AccessKeyID == "" || keys.SecretAccessKey == "") {
		err = errors.New("no keys were found")
	}
	if err != nil {
		return credentials.Value{}, fmt.Errorf("%s: %w", i.source, err)
	}
	return keys, nil
}
