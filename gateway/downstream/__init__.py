"""The caller's side of a call. Each way in has an adapter that decodes its requests and encodes their results."""
