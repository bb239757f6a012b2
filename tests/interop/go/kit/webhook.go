package kit

import (
	"io"
	"net"
	"net/http"
)

type delivery struct {
	token string
	body  []byte
}

type webhook struct {
	url        string
	deliveries chan delivery
}

func listenForPushes(port string) (webhook, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(host, port))
	if err != nil {
		return webhook{}, err
	}
	hook := webhook{url: "http://" + listener.Addr().String() + "/hook", deliveries: make(chan delivery, 100)}
	go http.Serve(listener, hook)
	return hook, nil
}

func (hook webhook) ServeHTTP(_ http.ResponseWriter, request *http.Request) {
	token := request.Header.Get("X-A2A-Notification-Token")
	if body, err := io.ReadAll(request.Body); err == nil {
		hook.deliveries <- delivery{token, body}
	}
}
