"""The gateway's only HTTP client, used for cards, calls and tokens, and the rules on where it may connect.

It is a small pool on httptools, because aiohttp's ClientSession alone costs three times nginx's whole proxying.
It knows no card or dialect, follows no redirect, keeps no cookie, and never repeats a request that changes state.
"""
