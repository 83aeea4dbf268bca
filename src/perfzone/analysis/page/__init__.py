"""What the HTML report needs beyond the other models: enough single calls to draw its charts."""
