"""One call's journey: decode, resolve, encode, send, decode, encode.

No parsed payload is held while anything is awaited for long. Parsed JSON can take thirty times its text, and only the
text is counted against the limit on buffered bytes.
"""
