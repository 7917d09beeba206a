package place

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"iter"
	"net/url"
	"os"
	"path"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"
)

type bucket struct {
	client     *minio.Client
	name, root string
}

func openBucket(address string) (Place, error) {
	name, root, _ := strings.Cut(address, "/")
	if err := s3utils.CheckValidBucketName(name); err != nil {
		return nil, fmt.Errorf("s3://%s: %w; write s3://bucket/path", address, err)
	}
	endpoint, err := url.Parse(cmp.Or(os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"), "https://s3.amazonaws.com"))
	if err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" || strings.Trim(endpoint.Path, "/") != "" {
		return nil, fmt.Errorf("AWS_ENDPOINT_URL, which s3://%s needs, is not a server's URL; write it as https://host:port", address)
	}
	client, err := minio.New(endpoint.Host, &minio.Options{
		Creds: credentials.NewChainCredentials(providers()), Secure: endpoint.Scheme == "https",
		Region: cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION")), MaxRetries: 3,
	})
	return bucket{client, name, strings.Trim(root, "/")}, err
}

// providers are where AWS's own tools look for credentials.
func providers() []credentials.Provider {
	list := []credentials.Provider{new(credentials.EnvAWS), new(credentials.FileAWSCredentials)}
	role := os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE") + os.Getenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") + os.Getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI")
	if role != "" || !strings.EqualFold(os.Getenv("AWS_EC2_METADATA_DISABLED"), "true") {
		list = append(list, new(credentials.IAM))
	}
	return list
}

func (b bucket) key(name string) string { return path.Join(b.root, name) }

func (b bucket) Path(name string) string { return "s3://" + path.Join(b.name, b.key(name)) }

func (bucket) MakeFolder(string) error { return nil }

func (b bucket) Put(ctx context.Context, name string, content io.Reader, size int64) error {
	// One sum is enough, and a bucket with locked objects demands this one.
	_, err := b.client.PutObject(ctx, b.name, b.key(name), content, size, minio.PutObjectOptions{SendContentMd5: true, DisableContentSha256: true})
	return b.failure("write", name, err)
}

func (b bucket) Get(ctx context.Context, name string) (io.ReadCloser, error) {
	content, _, _, err := minio.Core{Client: b.client}.GetObject(ctx, b.name, b.key(name), minio.GetObjectOptions{})
	return content, b.failure("read", name, err)
}

func (b bucket) List(ctx context.Context, folder, above string) iter.Seq2[Entry, error] {
	options := minio.ListObjectsOptions{Prefix: strings.TrimPrefix(b.key(folder)+"/", "/")}
	if above != "" {
		options.StartAfter = options.Prefix + above
	}
	return func(yield func(Entry, error) bool) {
		for o := range b.client.ListObjectsIter(ctx, b.name, options) {
			if !yield(Entry{path.Base(o.Key), o.Size}, b.failure("list", folder, o.Err)) || o.Err != nil {
				return
			}
		}
		if ctx.Err() != nil { // The library would let the list pass for whole.
			yield(Entry{}, b.failure("list", folder, ctx.Err()))
		}
	}
}

func (b bucket) Delete(ctx context.Context, names []string) error {
	results, err := b.client.RemoveObjectsWithIter(ctx, b.name, func(yield func(minio.ObjectInfo) bool) {
		for _, name := range names {
			if !yield(minio.ObjectInfo{Key: b.key(name)}) {
				return
			}
		}
	}, minio.RemoveObjectsOptions{})
	if err == nil {
		for result := range results {
			err = cmp.Or(err, result.Err)
		}
	}
	return b.failure("delete from", "", cmp.Or(err, ctx.Err()))
}

func (b bucket) failure(action, name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %s: %w", action, b.Path(name), err)
}
