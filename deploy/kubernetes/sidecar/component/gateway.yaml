# Public agents need no entry. These hosts may be private, and are reached over plain http.
internal: ["*.svc", "*.svc.cluster.local"]
