"""The game and its Gymnasium environments. Importing this package registers them."""

import gymnasium

gymnasium.register("compose/Xor-v0", entry_point="compose.envs.gym.game_env:XorEnv")
gymnasium.register("compose/Compose-v0", entry_point="compose.envs.gym.game_env:TableEnv")
gymnasium.register("compose/Tasks-v0", entry_point="compose.envs.gym.task_env:TasksEnv")
