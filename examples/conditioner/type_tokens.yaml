# Tokens whose ids a model wants to know, such as the parts of a song that have no words.
- "[intro]"
- "[inst]"
- "[outro]"
- "[silence]"
