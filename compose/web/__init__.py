"""`compose dig serve`: a site in the browser. It is a face on DigProject, and holds no rule of digging.

The `guard` lets in only the holders of `links`. `app` routes each `visit` to the screens of `start`,
`manager`, `lists`, `settings`, `expert` and `crew`. They share one `served` site, whose slow `jobs` go to a
`worker` process, so that recording never waits for them.
"""
